"""The same job on the embedded home, started through the API's handler as DBOS's is by a function call.

python -m bench.embedded.on_payonce JOBS [warm] [hold]

It prints the jobs' processor seconds, after one job more if `warm`. With `hold`, its threads and memory.
"""

import json
import logging
import sys
import threading
import time
from pathlib import Path

from bench.tables import peak_bytes
from payonce.core.job import ACTIVE
from payonce.homes.embedded.folder import NAME, Folder
from payonce.homes.schema import BY_STATUS
from payonce.homes.telemetry import logger
from payonce_tools.host.gateway import event_for
from payonce_tools.host.host import Host, open_home, read_config
from payonce_tools.host.server import Server


def main(jobs: int, *, warm: bool, hold: bool) -> None:
    logger.setLevel(logging.ERROR)
    config = read_config(Path("payonce.toml"))
    host = Host(open_home(Folder(Path(NAME)), config), config, print)
    authorization = ("Authorization", f"Bearer {host.admin_key()}")
    host.serve(Server("127.0.0.1", 0), None)

    def run(numbers: range) -> float:
        started = time.process_time()
        for number in numbers:
            body = json.dumps({"preset": "luma", "params": {"prompt": f"fox number {number}"}}).encode()
            headers = [authorization, ("Idempotency-Key", str(number))]
            host.invoke("api", event_for("POST", "/v1/jobs", headers, body))
        # Each status is read twice, since a job may move from one status to the next between two reads.
        waited_for = (ACTIVE[:2] if hold else ACTIVE) * 2
        while any(any(host.home.table.query_index(BY_STATUS, it, page_size=1)) for it in waited_for):
            time.sleep(0.1)
        host.engine.finish_chores(60)
        return time.process_time() - started

    if warm:
        run(range(-1, 0))
    seconds = run(range(jobs))
    print(json.dumps([threading.active_count(), peak_bytes()] if hold else seconds))


if __name__ == "__main__":
    main(int(sys.argv[1]), warm="warm" in sys.argv, hold="hold" in sys.argv)
