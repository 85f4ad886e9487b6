"""The main jobs on one machine, with whichever payonce the running Python has installed.

Nothing here is particular to a system. `pytest tests/platforms/main_jobs.py` runs it on Linux, macOS or
Windows, and test_installs.py and test_windows.py run it that way in environments of their own.
"""

import csv
import json
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests

from payonce.homes.embedded.folder import Folder
from payonce_client import Client, downloads
from payonce_tools.host import savers
from payonce_tools.simulator import Delay, encoders
from payonce_tools.terminal.exits import Exit
from tests.harness import eventually
from tests.homes.project import Project
from tests.homes.submits import SUBMIT
from tests.samples.chain_presets import AFTER_A_PICK, STILLS, TAKES, config_text

# Windows forbids some of these characters and names, and its disks and macOS's ignore case.
AWKWARD_KEYS = ["CON", "nul.txt", 'a:b*c?"d"<e>|f', "ends in a dot.", "Shot", "shot", "..\\up", "猫の写真 🐈"]


@pytest.fixture
def project(tmp_path):
    with closing(Project(tmp_path / "Zoë's 動画 (new)", "luma", seconds=0)) as made:
        yield made


@pytest.fixture
def studio(tmp_path):
    """Gives a project with presets that take a file, and a chain with takes."""
    with closing(Project(tmp_path / "Zoë's 動画 (new)", "fal", seconds=0)) as made:
        text = config_text("fal", f'base_url = "{made.provider.base_url}"', TAKES.replace("PROVIDER", "fal"))
        text = text.replace('provider = "fal"', 'provider = "fal"\nendpoint = "fal-ai/flux/dev"')
        made.write("payonce.toml", "[polling]\nfirst_wait_seconds = 1\ninterval_seconds = 1\n" + text)
        yield made


def prompts(project):
    return sorted(charge.body["prompt"] for charge in project.ledger)


def write_sheet(project, name, rows):
    """Saves it as Excel does, with a byte order mark and CRLF."""
    with (project.path / name).open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)


def read_sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def running_savers(project):
    return savers.running(Folder(project.data))


def test_a_new_project_passes_doctor_and_runs_a_first_job(studio):
    shutil.rmtree(studio.data)
    (studio.path / "payonce.toml").unlink()
    studio.run("init --local --provider fal")
    starter = (studio.path / "payonce.toml").read_text(encoding="utf-8").replace("[providers.fal]", "")
    studio.write("payonce.toml", f'{starter}\n[providers.fal]\nbase_url = "{studio.provider.base_url}"\n')

    studio.run("doctor --end-to-end")
    assert studio.ledger == []

    prompt = 'A "fox" in 50% snow, ~ * %PATH% 🦊'
    for _ in range(2):
        studio.run(f"submit --preset image -p 'prompt={prompt}' --key fox --download out")
    assert prompts(studio) == [prompt]
    (saved,) = studio.path.glob("out/*/*")
    assert saved.read_bytes() == next(studio.data.glob(f"results/*/{saved.name}")).read_bytes()


def test_a_sheet_with_awkward_names_is_downloaded_exported_and_paid_for_once(project):
    rows = [(key, f"line one\nof {key}") for key in AWKWARD_KEYS]
    write_sheet(project, "shot list.csv", [("key", "prompt"), *rows])
    batch = "batch 'shot list.csv' --preset luma --download out --name {key} --yes"

    project.run(batch)
    downloads = project.files("out")
    assert len({name.casefold() for name in downloads}) == len(rows)
    assert all(downloads.values())
    assert [row["key"] for row in read_sheet(project.path / "shot list.results.csv")] == AWKWARD_KEYS

    (project.path / "out" / min(downloads)).unlink()
    with (project.path / "shot list.results.csv").open():  # As in Excel, Windows then refuses to replace it.
        project.run(batch)
    assert project.files("out") == downloads

    project.run("export review --batch 'shot list.csv'")
    exported = list((project.path / "review").rglob(f"*{Path(min(downloads)).suffix}"))
    assert sorted(path.read_bytes() for path in exported) == sorted(downloads.values())
    page = (project.path / "review/index.html").read_text(encoding="utf-8")
    assert "猫の写真 🐈" in page
    assert "%5C" not in page, "a link must not have Windows' separator"
    assert prompts(project) == sorted(prompt for _, prompt in rows)


def test_a_folder_of_files_is_paid_for_once_even_after_a_file_is_renamed(studio):
    for name in ("café 1.jpg", "day two/写真.JPG"):
        studio.write(f"photos/{name}", encoders.jpeg(name))
    studio.write("photos/Thumbs.db", b"what Explorer leaves")
    batch = "batch photos --preset upscale --download out --yes"

    studio.run(batch)
    assert (
        len(studio.ledger) == len([path for path in studio.path.glob("out/**/[!.]*") if path.is_file()]) == 2
    )

    (studio.path / "photos/café 1.jpg").rename(studio.path / "photos/first.jpg")
    studio.run(batch)
    assert len(studio.ledger) == 2


def test_a_downloaded_take_is_picked_by_its_path(studio):
    write_sheet(studio, "scenes.csv", [("key", "prompt", "motion"), ("fox", "a fox", "pan left")])
    batch = "batch scenes.csv --preset scene --download out --name {key} --yes"
    studio.run(batch, Exit.NEEDS_ATTENTION)
    assert [model for model, _ in studio.paid_for] == STILLS

    (take,) = studio.path.glob("out/takes/fox-still-2.*")
    studio.run(f"pick '{take.relative_to(studio.path)}' --yes --wait")
    studio.run(batch)
    assert [model for model, _ in studio.paid_for] == STILLS + AFTER_A_PICK


def test_a_batch_that_is_killed_with_jobs_running_is_finished_by_a_rerun(project):
    project.provider.duration_seconds = 3600
    write_sheet(project, "shots.csv", [["prompt"], *"abc"])
    batch = "batch shots.csv --preset luma --download out --yes"
    command = project.start(batch)
    eventually(lambda: list(project.statuses().values()) == ["running"] * 3)
    command.kill()
    command.wait()

    project.provider.finish()
    project.run(batch)
    assert prompts(project) == ["a", "b", "c"]
    assert len(project.files("out")) == 3


def test_a_submit_that_is_killed_before_its_response_is_not_sent_again(project):
    project.provider.inject("submit", Delay(60))
    command = project.start(SUBMIT("luma", "a"))
    eventually(lambda: project.ledger)
    command.kill()
    command.wait()

    project.run(SUBMIT("luma", "a") + " --wait", Exit.NEEDS_ATTENTION)
    assert project.statuses() == {"a": "unconfirmed"}
    assert prompts(project) == ["a"]


def test_a_saver_outlives_its_command_can_be_stopped_and_saves_the_result(project):
    project.provider.duration_seconds = 3600
    project.environment[savers.SWITCH] = "on"

    first = project.start(SUBMIT("luma", "a"))
    eventually(lambda: project.statuses() == {"a": "running"})
    first.kill()
    first.wait()

    def stop_waiting_in_a_pipe():
        """Runs a submit that times out, with its output in a pipe.

        A saver that held on to the pipe would keep this waiting until the job had ended.
        """
        command = [sys.executable, "-m", "payonce_tools.cli", *SUBMIT("luma", "a").split(), "--timeout", "1"]
        options = {"cwd": project.path, "env": project.environment, "stdin": subprocess.DEVNULL}
        done = subprocess.run(command, capture_output=True, timeout=120, **options)
        assert b"A background saver goes on" in done.stderr, done.stderr

    def open_record():
        """Opens the saver's record, as another command or a virus scanner might.

        Windows cannot replace or delete the file meanwhile.
        """
        (process,) = running_savers(project)
        return savers.record_path(Folder(project.data), process).open("rb")

    stop_waiting_in_a_pipe()
    (saver,) = running_savers(project).values()
    assert str(saver.pid) in project.run("saver").text
    threading.Timer(1, open_record().close).start()
    savers.stop_all(Folder(project.data))
    assert not running_savers(project)

    stop_waiting_in_a_pipe()
    with open_record():
        project.provider.finish()
        eventually(lambda: project.statuses() == {"a": "succeeded"})
        time.sleep(2)  # The saver now tries to rewrite its record.
    eventually(lambda: not running_savers(project))
    assert list(project.data.glob("results/*/*.jpg"))
    assert (project.data / savers.LOG).read_text() == ""
    assert prompts(project) == ["a"]


def test_two_commands_at_once_pay_for_each_row_once(project):
    project.provider.duration_seconds = 3600
    write_sheet(project, "shots.csv", [["prompt"], *"abcdef"])
    commands = [project.start("batch shots.csv --preset luma --download out --yes") for _ in range(2)]
    eventually(lambda: len(list(project.data.glob("locks/sender-*"))) == 2 and len(project.ledger) >= 6)

    project.provider.finish()
    for command in commands:
        command.ends()
    assert prompts(project) == list("abcdef")
    assert len(project.files("out")) == len(read_sheet(project.path / "shots.results.csv")) == 6


def test_serve_answers_with_the_page_and_runs_a_job_and_keeps_its_port(project):
    _, outputs = project.serve()
    for path, media_type in {"/": "text/html", "/v1/payonce.js": "text/javascript"}.items():
        response = requests.get(outputs["api_url"] + path, timeout=60)
        assert response.headers["Content-Type"].startswith(media_type)

    client = Client(outputs["api_url"], outputs["api_key"])
    job = client.run(key="a", preset="luma", params={"prompt": "a"})
    assert len(requests.get(job.files[0].url, timeout=60).content) == job.files[0].bytes
    assert project.run(SUBMIT("luma", "a")).json["id"] == job.id
    assert prompts(project) == ["a"]

    port = urlsplit(outputs["api_url"]).port
    assert f"Port {port} is in use" in project.run(f"serve --port {port}", 1).text


def test_a_download_succeeds_though_another_command_saves_and_opens_the_file_meanwhile(project):
    _, outputs = project.serve()
    job = Client(outputs["api_url"], outputs["api_key"]).run(key="a", preset="luma", params={"prompt": "a"})
    (file,), path, interruptions = job.files, project.path / "a.jpg", []
    with ExitStack() as opened:

        def save_and_open(*_):
            interruptions.append(path)
            path.write_bytes(requests.get(file.url, timeout=60).content)
            opened.enter_context(path.open("rb"))

        downloads.download(file, path, reread=lambda: job, overwrite=False, on_progress=save_and_open)
    assert interruptions
    assert path.stat().st_size == file.bytes


def test_a_request_is_read_from_a_file_as_windows_powershell_saves_it(project):
    project.write("input.json", json.dumps({"prompt": "猫"}, ensure_ascii=False).encode("utf-16"))
    project.run("submit --provider luma --endpoint generations --input @input.json --wait")
    assert prompts(project) == ["猫"]
