"""Runs the README's commands against a real `transformers serve`, and checks what comes of them.

Usage: python check.py PATH_TO_TRANSFORMERS
"""

import json
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
START_SECONDS = 180


def payonce(project, line, exits=0):
    print(f"$ payonce {line}", flush=True)
    done = subprocess.run(["payonce", *shlex.split(line)], cwd=project, stdout=subprocess.PIPE, text=True)
    assert done.returncode == exits, f"It exited {done.returncode}:\n{done.stdout}"
    return done.stdout


def run_job(project, line, exits=0):
    """Submits a job, and then submits it again for its JSON, which must not ask the server again."""
    print(payonce(project, f"submit {line} --wait", exits))
    return json.loads(payonce(project, f"submit {line} --wait --json", exits))


def wait_until_listening(server, port):
    give_up_at = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < give_up_at:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.5)
    raise AssertionError("The server did not start.")


def check(project, log):
    payonce(project, "init --local")
    payonce(project, "doctor")

    asked = run_job(project, '--preset ask -p prompt="What is the capital of Italy?" --key italy')
    usage = asked["output"]["usage"]
    assert "Rome" in asked["output"]["text"]
    assert round(float(asked["cost_usd"]) * 1e6) == usage["prompt_tokens"] + 5 * usage["completion_tokens"]

    chain = run_job(project, "--preset answer-recording --file question.wav --key spoken")
    assert "Paris" in chain["output"]["text"]

    cut = run_job(project, '--preset ask -p prompt="Tell a long story." -p limit=8 --key story', exits=3)
    assert (cut["status"], cut["error"]["code"]) == ("failed", "cut_off")
    assert (len(cut["files"]), cut["cost_usd"] is not None) == (1, True)

    payonce(project, f"download {asked['id']} out")
    assert [path.read_text() for path in (project / "out").glob("*.txt")] == [asked["output"]["text"]]

    served = [log.read_text().count(f"POST /v1/{route}") for route in ("chat/", "audio/")]
    assert served == [3, 1], f"The server's log has {served} requests for chat and audio."
    print("Each command ran twice, and the server's log has 3 chat requests and 1 transcription.")


def main(transformers):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        project, log = Path(folder), Path(folder) / "server.log"
        shutil.copy(HERE / "question.wav", project)
        config = (HERE / "payonce.toml").read_text()
        (project / "payonce.toml").write_text(config.replace(":8000/", f":{port}/"))
        command = [transformers, "serve", "--host", "127.0.0.1", "--port", str(port), "--log-level", "info"]
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
            try:
                wait_until_listening(server, port)
                check(project, log)
            except BaseException:
                print(log.read_text()[-3000:], file=sys.stderr)
                raise
            finally:
                server.kill()


if __name__ == "__main__":
    main(sys.argv[1])
