"""The same job on DBOS and SQLite. It runs in DBOS's own environment.

python on_dbos.py URL JOBS [warm] [tuned]    prints the processor seconds that the jobs took
"""

import importlib
import os
import sys
import time
from pathlib import Path
from typing import Any

import requests

dbos: Any = importlib.import_module("dbos")
DBOS, url, jobs = dbos.DBOS, sys.argv[1], int(sys.argv[2])
options: Any = {"headers": {"Authorization": "Bearer simulated-provider-key"}, "timeout": 60}
http: Any = requests
if "tuned" in sys.argv:  # Connections are kept, and the environment is not searched for proxies.
    http = requests.Session()
    http.trust_env = False
    http.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize=jobs))
os.environ["no_proxy"] = "127.0.0.1"


def _submit(number: int) -> Any:
    return http.post(f"{url}/generations", json={"prompt": f"fox number {number}"}, **options).json()["id"]


def _poll(task: str) -> Any:
    return http.get(f"{url}/generations/{task}", **options).json()


def _download(link: str, number: int) -> None:
    Path(f"{number}.jpg").write_bytes(http.get(link, **options).content)


def _job(number: int) -> None:
    task = submit(number)
    while True:
        DBOS.sleep(1)
        if (found := poll(task))["state"] == "completed":
            download(found["output"][0]["url"], number)
            return


DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "log_level": "ERROR"})
submit, poll, download = (DBOS.step()(it) for it in (_submit, _poll, _download))
job = DBOS.workflow()(_job)
DBOS.launch()


def run(numbers: range) -> float:
    started, handles = time.process_time(), []
    for number in numbers:
        with dbos.SetWorkflowID(f"job-{number}"):
            handles.append(DBOS.start_workflow(job, number))
    for handle in handles:
        handle.get_result()
    return time.process_time() - started


if "warm" in sys.argv:
    run(range(-1, 0))
print(run(range(jobs)))
DBOS.destroy()
