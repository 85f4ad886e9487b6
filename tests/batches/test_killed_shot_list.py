"""A studio's shot list on one machine, in real processes that are killed at each kind of boundary."""

import signal
import sys
from collections import Counter
from contextlib import closing

from payonce_tools.simulator import Drop
from tests.harness import eventually
from tests.homes.forks import import_ahead
from tests.homes.project import Project
from tests.samples.chain_presets import ALL_THREE, PRESETS
from tests.samples.workbooks import xlsx
from tests.sizes import size

SHOTS = size(30, sample=9)
BATCH = "batch shots.xlsx --preset shot --yes --download out --name {scene}_t{take} --json"
# This program runs the command, and sends itself SIGKILL when the named function is called for the third
# time.
DOOMED = """
import itertools, os, pkgutil, signal, sys
from payonce_tools.cli import main
holder, name = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1)
real, calls = getattr(holder, name), itertools.count(1)
def doomed(*arguments, **options):
    if next(calls) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*arguments, **options)
setattr(holder, name, doomed)
main()
"""


def write_sheet(project, changed=()):
    # Three rows share each prompt and none has a key, so only lineage keeps their images apart.
    rows = [
        [f"s{shot}", f"fox {shot % (SHOTS // 3)}", f"{'tilt' if shot in changed else 'pan'} {shot}"]
        for shot in range(SHOTS)
    ]
    (project.path / "shots.xlsx").write_bytes(xlsx([["Scene", "Prompt", "Motion"], *rows]))


def kill_in(project, holder, function):
    arguments = [sys.executable, "-c", DOOMED, holder, function, *BATCH.split()]
    project.command(arguments, project.environment).ends(-signal.SIGKILL)


def kill_at_provider(project, route, fault=None):
    """Runs the batch, and kills it as its next call to this route reaches the provider.

    With no fault, the provider then does the work.
    """
    started = []

    def choose(called):
        if called != route:
            return None
        eventually(lambda: started)[0].kill()
        return fault

    project.provider.choose_fault = choose
    started.append(project.start(BATCH))
    started[0].ends(-signal.SIGKILL)
    project.provider.choose_fault = lambda _: None


def paid_for(project):
    return Counter(charge.body["model"] for charge in project.provider.ledger)


def downloads(folder):
    return {it.stem: it.read_bytes() for it in folder.glob("s*")}


def test_a_shot_costs_three_charges_through_kills_and_three_new_motions_cost_six(tmp_path):
    import_ahead("payonce_tools.batch.workbooks.xlsx")
    with closing(Project(tmp_path, "sume", settings="learn = false", seconds=0, forked=True)) as project:
        with (tmp_path / "payonce.toml").open("a") as config:
            config.write(PRESETS.replace("PROVIDER", "sume"))
        write_sheet(project)

        kill_in(project, "payonce_tools.batch.run:Run", "_ask_for_job")  # Only some rows are recorded.
        kill_at_provider(project, "submit", Drop(after_work=False))  # A job is sent, and not charged.
        kill_at_provider(project, "submit")  # A job is charged, and not answered.
        kill_at_provider(project, "download")  # A job is done, and not saved.
        kill_in(project, "payonce.jobs.chains", "_start_step")  # A chain is between two steps.
        assert 0 < paid_for(project).total() < 3 * SHOTS
        kill_in(project, "payonce_client.downloads", "download")  # Only some files are in the folder.
        project.run(BATCH)

        first = downloads(tmp_path / "out")
        assert paid_for(project) == dict.fromkeys(ALL_THREE, SHOTS)
        assert first.keys() == {f"s{number}_t1" for number in range(SHOTS)}
        assert len(set(first.values())) == SHOTS

        rows = size((4, 14, 29), sample=(1, 4, 8))
        write_sheet(project, changed=rows)
        assert project.run(BATCH).json["steps"] == {"to_pay": 6, "reused": 3}

        assert paid_for(project) == {"painter": SHOTS, "animator": SHOTS + 3, "upscaler": SHOTS + 3}
        changed = {
            name: first[name] for name, data in downloads(tmp_path / "out").items() if data != first[name]
        }
        assert changed.keys() == {f"s{number}_t1" for number in rows}
        assert downloads(tmp_path / "out/earlier") == changed
