"""`payonce pick`."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated

import typer

import payonce_wire as wire
from payonce.core.wording import counted
from payonce_client import Job, Refused, storage
from payonce_tools.batch import download_folder
from payonce_tools.commands import bulk
from payonce_tools.connection.api import unthrottled
from payonce_tools.connection.connect import connect
from payonce_tools.connection.remote import Connection
from payonce_tools.terminal import cost, outdated, output
from payonce_tools.terminal.exits import Exit, Failure, misuse
from payonce_tools.terminal.options import Json, Timeout, Wait, Yes, confirm

_JOB_ID = re.compile(r"job_[0-9a-f]{32}")


def pick(
    takes: Annotated[
        list[str],
        typer.Argument(metavar="TAKE...", help="Name each take by its job's id or its downloaded file."),
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the estimate, and pick nothing.")] = False,
    max_usd: cost.MaxUsd = None,
    yes: Yes = False,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Pick a take of a chain's step, and pay for the steps after it. It shows the estimate and asks first."""
    client = connect(engine=not dry_run)
    client.again = "the same command again"
    picks = _planned(client, takes)
    chains = [chain for each in picks.values() for chain in each.chains]
    plans = dict(zip((chain.id for chain in chains), client.plans_of(chains), strict=True))
    # A take that is picked already may have unsent steps, which this command then goes on with.
    bills = {
        name: [each.to_pay] if each.to_pay else [plans[chain.id].to_pay for chain in each.chains]
        for name, each in picks.items()
    }
    every_bill = [bill for some in bills.values() for bill in some if bill]
    if not as_json:
        rows = (
            [name, *_about(each), cost.amount(bills[name], unknown="unknown")] for name, each in picks.items()
        )
        output.print_table(["take", "of", "pick", "estimate"], rows)
    if changed := [plan for plan in plans.values() if plan.outdated]:
        heading = "A preset has been edited since, and a pick sends the steps as they were:"
        outdated.print_changes(heading, changed, output.note)
        output.note("To use the edit, first run the command that made the takes again.", "yellow")
    for line in cost.after_picks(every_bill):
        output.note(line, "yellow")
    steps, prices = counted(sum(bill.jobs for bill in every_bill), "step"), cost.prices(every_bill)
    summary = f"{counted(len(picks), 'pick')}: {steps} to pay for. {cost.sentence(prices)}"
    (output.note if as_json else output.say)(summary, "bold")
    cost.hold_to(max_usd, prices)
    if dry_run:
        if as_json:
            output.print_json({"picks": list(picks.values()), "estimate_usd": cost.total(prices)})
        return
    if any(bill.jobs for bill in every_bill):
        confirm(f"Pay for {steps} {client.where}?", yes=yes)
    going_on, refused = _carry_out(client, picks)
    ending = bulk.follow(client, going_on, bulk.Options(yes, wait, timeout, as_json))
    raise typer.Exit(Exit.ERROR if refused else ending)


def _planned(client: Connection, names: Sequence[str]) -> dict[str, wire.Pick]:
    """Returns the dry run of each pick, by the name that was typed. A mistake in any raises before paying."""
    picks: dict[str, wire.Pick] = {}
    named_for: dict[str, str] = {}
    files = _TakeFiles(client)
    for name in names:
        take_id = name if _JOB_ID.fullmatch(name) else files.take_id(Path(name))
        if any(each.take_id == take_id for each in picks.values()):
            continue
        try:
            picks[name] = unthrottled(client.pick, take_id, dry_run=True)
        except Refused as error:
            raise Failure(f"{name}: {error.message}", "Nothing was picked.", code=error.code) from None
        for chain in picks[name].chains:
            if (other := named_for.setdefault(chain.id, name)) != name:
                raise misuse(f"{other} and {name} are takes of the same chain. Pick one at a time.")
    return picks


class _TakeFiles:
    """Knows a take's file by its bytes, so that one which was renamed or copied is still its take's."""

    def __init__(self, client: Connection) -> None:
        self._client = client

    def take_id(self, path: Path) -> str:
        if not path.is_file():
            raise misuse(f"{path} is neither a job's id nor a file.")
        sha256 = storage.sha256_of(path)
        # The API cannot search by hash, so each of these reads more jobs than the one before.
        found = (
            download_folder.jobs_of(path, sha256)
            or self._of_waiting_chains.get(sha256)
            or self._of_all_chains.get(sha256, set())
        )
        if len(found) != 1:
            why = "is the file of several takes" if found else "is not a take's file, or it has been edited"
            advice = "Name the take by its job's id, which `payonce get CHAIN` lists. Nothing was picked."
            raise Failure(f"{path} {why}.", advice, code="not_a_take")
        return next(iter(found))

    @cached_property
    def _of_waiting_chains(self) -> dict[str, set[str]]:
        return _take_ids_by_hash(self._client.list(needs_attention=True))

    @cached_property
    def _of_all_chains(self) -> dict[str, set[str]]:
        """Returns the ids of all chains' takes, by their files' hashes.

        A chain that has its pick no longer waits, but another of its takes can still be picked.
        """
        presets = self._client.presets().presets
        names = [preset.name for preset in presets if any(step.takes > 1 for step in preset.steps)]
        return _take_ids_by_hash(chain for name in names for chain in self._client.list(preset=name))


def _take_ids_by_hash(chains: Iterable[Job]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for take in (step for chain in chains for step in chain.steps or () if step.take):
        for file in take.files:
            found.setdefault(file.sha256, set()).add(str(take.job_id))
    return found


def _about(planned: wire.Pick) -> tuple[str | None, str]:
    """Says which row or request the take is of, and what picking it changes."""
    chain = planned.chains[0]
    steps = {step.job_id: step for step in chain.steps or ()}
    take, old = steps[planned.take_id], steps.get(planned.replaces or "")
    change = f", in place of {old.take}" if old else "" if planned.to_pay else ", as it is already"
    return (chain.metadata or {}).get("row_key") or chain.summary, f"{take.name} {take.take}{change}"


def _carry_out(client: Connection, picks: dict[str, wire.Pick]) -> tuple[list[Job], int]:
    """Returns the chains that go on, and how many picks were not made."""
    chains: list[Job] = []
    left = len(picks)
    for name, planned in picks.items():
        try:
            made = unthrottled(
                client.pick, planned.take_id, replaces=planned.replaces, fingerprint=planned.fingerprint
            )
        except Refused as error:
            raced = "Somebody has just picked another take. To pick this one instead, run this again."
            output.note(f"{name}: {raced if error.code == 'already_picked' else error.message}", "yellow")
            if error.reset_at:  # A cap would refuse the rest too.
                break
        else:
            client.take_on(made.chains)
            chains += made.chains
            left -= 1
    if left:
        output.note(f"Not picked: {left:,}. Repeating this command pays only for those.", "yellow")
    return chains, left
