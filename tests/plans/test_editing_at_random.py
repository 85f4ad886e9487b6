"""People edit, stop and run again in any order. Each walk is seeded, and every charge is the provider's."""

import csv
import hashlib
import itertools
import json
import random
import signal
import sqlite3
from collections import Counter
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

import pytest

from tests.homes.workshop import origin_of, price, shown
from tests.sizes import size

ROUNDS = size(12, sample=6)
SHEETS = ("ep1/shots.csv", "ep2/shots.csv")


class Row(NamedTuple):
    key: str
    prompt: str
    motion: str
    has_photo: bool


@dataclass
class Editable:
    """All that a person can edit, and so can put back."""

    rows: dict
    models: dict = field(default_factory=lambda: {"painter": "painter-1", "animator": "animator-1"})
    photo: bytes = b"photo 0"
    takes: int = 1


class Walk:
    def __init__(self, shop, preset, seed):
        self.shop, self.preset, self.random, self.words = shop, preset, random.Random(seed), itertools.count()
        self.config = (shop.path / "payonce.toml").read_text()
        shared = [self.new_row(keyed) for keyed in (True, False)]
        self.project = Editable({sheet: [*shared, self.new_row(True)] for sheet in SHEETS})
        # Each entry has the project as it stood at a run that ended with nothing kept, and the run's sheet.
        self.finished = []
        self.kept = []  # These are the models under which a person chose to keep.
        # For each sheet and row, this has the models and prompts that may still be bought for it.
        self.wanted = {sheet: {} for sheet in SHEETS}
        self.did = Counter()

    def new_row(self, keyed):
        number = next(self.words)
        return Row(f"k{number}" * keyed, f"scene {number}", f"move {number}", self.random.random() < 0.4)

    def edit(self):
        project, pick = self.project, self.random.choice
        rows, word = project.rows[pick(SHEETS)], next(self.words)
        place = self.random.randrange(len(rows))
        match pick(["prompt", "motion", "motion", "model", "model", "add", "drop", "photo", "takes"]):
            case "prompt" | "motion" as column:
                rows[place] = rows[place]._replace(**{column: f"{column} {word}"})
            case "model":
                kind = pick(["painter", "animator"] if self.preset == "shot" else ["painter"])
                project.models[kind] = f"{kind}-{pick([1, 2, 3])}"
            case "add":
                rows.insert(place, self.new_row(pick([True, False])))
            case "drop" if len(rows) > 1:
                del rows[place]
            case "photo":
                project.photo = b"photo %d" % word
            case "takes":
                project.takes = 3 - project.takes

    def save(self):
        config = self.config
        for kind, model in self.project.models.items():
            config = config.replace(f"{kind}-1", model)
        self.shop.write("payonce.toml", config)
        for sheet, rows in self.project.rows.items():
            lines = (f"{it.key},{it.prompt},{it.motion},{'a.png' * it.has_photo}\n" for it in rows)
            self.shop.write(sheet, "key,prompt,motion,photo\n" + "".join(lines))
            self.shop.write(sheet.replace("shots.csv", "a.png"), self.project.photo)

    def requests_of(self, row):
        models = self.project.models
        return {
            (models["painter"], row.prompt),
            *[(models["animator"], row.motion)] * (self.preset == "shot"),
        }

    def run(self, sheet, flags, stop_by=None):
        self.save()
        project, wanted = self.project, self.wanted[sheet]
        rows = project.rows[sheet]
        line = f"batch {sheet} --preset {self.preset} --takes {project.takes} --yes --download out {flags}"
        at = self.random.randint(1, 3)
        command, charges = self.charged(lambda: self.shop.stopped(line, at if stop_by else 0, stop_by))
        if command.returncode == 1:
            assert "would now send a different request" in command.text, command.text
            assert (charges, "--redo" in flags or "--keep" in flags) == ([], False)
            self.did["refused"] += 1
            return charges

        current = set().union(*map(self.requests_of, rows))
        assert set(charges) <= current, command.text
        if "--keep" in flags:
            self.kept.append(dict(project.models))
        # A dropped row may be bought later only if nothing replaced it, and nobody withdrew it.
        keys = {(row.key, take) for row in rows if row.key for take in range(project.takes)}
        now = {(row, take, project.photo * row.has_photo) for row in rows for take in range(project.takes)}
        for row, take, photo in set(wanted) - now:
            same_still = any(
                it[0]._replace(motion="") == row._replace(motion="") and it[1:] == (take, photo) for it in now
            )
            if "--withdraw" in flags or (row.key, take) in keys or (same_still and self.preset == "shot"):
                del wanted[row, take, photo]
        for each in now:
            wanted[each] = wanted.get(each, set()) | self.requests_of(each[0])
        if command.returncode == 0:
            self.wanted[sheet] = {each: it for each, it in wanted.items() if each not in now}
            self.check_downloads(sheet)
        else:
            assert stop_by or "Waiting for a pick" in command.text, command.text
        self.did["finished" if command.returncode == 0 else "stopped"] += 1
        return charges

    def serve(self):
        self.save()
        _, charges = self.charged(self.shop.serve_until_idle)
        assert set(charges) <= set().union(*(it for rows in self.wanted.values() for it in rows.values()))
        self.did["served"] += 1

    def undo(self):
        project, sheet = self.random.choice(self.finished)
        self.project = deepcopy(project)
        assert self.run(sheet, "--withdraw") == []
        self.did["undone"] += 1

    def charged(self, run):
        """Runs a command, checks that it paid no more than it showed, and returns it with its charges.

        A submit that a kill cut off belongs to an earlier run.
        """
        before, cut_off = len(self.shop.provider.ledger), {job["id"] for job in self.jobs("submitting")}
        command = run()
        resent = {job["handle"]["id"] for job in self.jobs() if job["id"] in cut_off and "handle" in job}
        ledger = self.shop.provider.ledger[before:]
        charges = [(it.body["model"], it.body["prompt"]) for it in ledger if it.provider_job_id not in resent]
        assert price(charges) <= shown(command), command.text
        return command, charges

    def jobs(self, status=None):
        if not self.shop.statuses():
            return []
        with closing(sqlite3.connect(self.shop.data / "payonce.db", timeout=60)) as database:
            items = database.execute("SELECT item FROM items WHERE sk = 'job'").fetchall()
        jobs = [json.loads(json.loads(item)["job"]) for (item,) in items]
        return [job for job in jobs if status in (None, job["status"])]

    def check_downloads(self, sheet):
        project, is_kept = self.project, self.project.models in self.kept
        results = (self.shop.path / sheet).with_suffix(".results.csv").read_text("utf-8-sig")
        lines = list(csv.DictReader(results.splitlines()))
        assert len({line["payonce_files"] for line in lines}) == len(project.rows[sheet]) * project.takes
        for line in lines:
            made = [line["prompt"], *[line["motion"]] * (self.preset == "shot")]
            sha256 = hashlib.sha256((self.shop.path / line["payonce_files"]).read_bytes()).hexdigest()
            for kind, prompt in reversed(list(zip(project.models, made, strict=False))):
                request, sha256 = origin_of(self.shop.provider, sha256)
                assert request["prompt"] == prompt
                assert request["model"] == project.models[kind] or is_kept
            assert sha256 == (hashlib.sha256(project.photo).hexdigest() if line["photo"] else None)
        if not is_kept:
            self.finished.append((deepcopy(project), sheet))


class WalkWithPicks(Walk):
    """Each still has two takes. After a run, a person picks for the rows that wait, and may pick again."""

    def __init__(self, shop, seed):
        shop.edit('preset = "image"\n', 'preset = "image"\ntakes = 2\n')
        super().__init__(shop, "shot", seed)
        self.last_pick = {}  # The keys are the ids of a step's takes.

    def run(self, sheet, flags, stop_by=None):
        charges = super().run(sheet, flags, stop_by)
        if stop_by == signal.SIGKILL:
            # Takes that a kill cut off can hold every slot, until `serve` settles them.
            self.serve()
        if stop_by or (rows := self.rows_at_rest(sheet)) is None:
            return charges
        picks = {
            ids: self.random.choice(ids) for ids, picked in rows if not picked or self.random.random() < 0.2
        }
        assert all(picked == self.last_pick.get(ids) for ids, picked in rows)
        if picks:
            _, paid = self.charged(lambda: self.shop.run(f"pick {' '.join(picks.values())} --yes"))
            motions = {row.motion for each in self.wanted.values() for row, *_ in each}
            motions |= {row.motion for each in self.project.rows.values() for row in each}
            assert {prompt for _, prompt in paid} <= motions | self.ever_finished_in_the_other(sheet)
            self.did["picked again"] += any(ids in self.last_pick for ids in picks)
            self.last_pick |= picks
            assert super().run(sheet, "--keep" * ("--keep" in flags)) == []
        return charges

    def rows_at_rest(self, sheet):
        """Gives each row's takes and its pick, or None if the sheet is not as it was last run."""
        line = f"batch {sheet} --preset shot --takes {self.project.takes} --dry-run --json"
        shown = self.shop.run(line).json
        if any(row["action"] != "existing" for row in shown["rows"]):
            return None
        takes = [row["takes"] for row in shown["rows"]]
        return [
            (tuple(it["job_id"] for it in own), next((it["job_id"] for it in own if it["picked"]), None))
            for own in takes
        ]

    def ever_finished_in_the_other(self, sheet):
        """Returns the motions of every row that the other sheet had at a finished run.

        Two sheets can share takes, and one that was edited still wants its old rows until it is run.
        """
        return {
            row.motion for project, other in self.finished if other != sheet for row in project.rows[other]
        }

    def undo(self):
        """Puts the project back as it was at a finished run, and runs that sheet again.

        An undone row pays for a clip if its step has been picked again since, and never for a still.
        """
        project, sheet = self.random.choice(self.finished)
        self.project = deepcopy(project)
        assert not any(model.startswith("painter") for model, _ in self.run(sheet, "--withdraw"))


def walks():
    for preset, seed in itertools.product(("image", "shot", "picks"), range(size(2, sample=1))):
        yield pytest.param(preset, seed, marks=pytest.mark.xdist_group(f"editing-{preset}-{seed}"))


@pytest.mark.parametrize(("preset", "seed"), list(walks()))
def test_no_run_pays_more_than_it_showed_or_for_what_was_replaced_and_undoing_is_free(workshop, preset, seed):
    shop = workshop(settings="max_in_flight = 4")
    walk = WalkWithPicks(shop, seed) if preset == "picks" else Walk(shop, preset, seed)
    pick = walk.random.choice
    walk.run(SHEETS[0], "")

    for _ in range(ROUNDS):
        for _ in range(pick([1, 2, 3])):
            walk.edit()
        flags = f"{pick(['', '--redo', '--redo', '--keep'])} {pick(['', '--withdraw'])}"
        walk.run(pick(SHEETS), flags, pick([None, signal.SIGINT, signal.SIGINT, signal.SIGKILL]))
        if (then := walk.random.random()) < 0.15:
            walk.serve()
        elif then < 0.3:
            walk.undo()
    walk.undo()
    walk.serve()

    assert walk.did["stopped"] > 0
    keys = [charge.idempotency_key for charge in walk.shop.provider.ledger]
    assert len(set(keys)) == len(keys)
