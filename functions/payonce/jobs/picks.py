"""Picking one of a step's takes. The pick is stored on the take's job, so any chain that reuses it has it.

The take, the chains that go on from it, their room under the caps and the withdrawal of the old pick's unsent
steps are one conditional write. So a pick that is cut off has happened wholly or not at all, and of two at
once, the second sees the first.
"""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from payonce.core import takes
from payonce.core.errors import Rejected
from payonce.core.job import Job, digest
from payonce.core.request import Order
from payonce.core.rules import chains as rules
from payonce.core.rules import upkeep, versions
from payonce.homes.retries import patiently
from payonce.jobs import caps, chain_steps, inputs, new_jobs
from payonce.jobs.services import Services
from payonce.jobs.withdraw import is_wanted

# A new pick is dated after the last one, even if the clock has been set back.
_TICK_SECONDS = 0.001


class Move(NamedTuple):
    """What a pick does to one chain."""

    chain: Job
    order: Order
    steps: list[Job | None]  # These are the steps that the chain has reached.
    group: range  # These are the positions of the picked step's takes.
    ahead: list[Job | None]  # For each step, this is the job that the chain would have after the pick.


class PickPlan(NamedTuple):
    take: Job
    chains: list[Job]  # These chains go on from the take, whether or not they have it as their pick already.
    others: list[Job]  # These other takes of the step are picked now, the current pick first.
    picked_at: float
    moves: list[Move]

    @property
    def replaces(self) -> Job | None:
        is_current = self.take.picked_at == self.picked_at
        return None if is_current else next(iter(self.others), None)

    @property
    def fingerprint(self) -> str:
        """Hashes the chains that the pick would carry on and the steps they would send, to show an edit."""
        moves = [(move.chain.id, move.order) for move in self.moves]
        return digest(msgspec.json.encode(moves, order="sorted").decode())


def plan(svc: Services, take: Job) -> PickPlan:
    """Says what picking this take would do, and writes nothing."""
    chains = _chains_that_want(svc, take)
    read = []
    for chain in chains:
        assert chain.chain
        steps = [take if step and step.id == take.id else step for step in chain_steps.steps_of(svc, chain)]
        read.append((chain, steps, takes.group_at(chain.chain.steps, chain.chain.job_ids.index(take.id))))
    siblings = {job.id: job for _, steps, group in read for job in steps[group.start : group.stop] if job}
    picked = sorted(
        (job for job in siblings.values() if job.picked_at), key=lambda job: -(job.picked_at or 0)
    )
    picked_at = (picked[0].picked_at or 0) if picked else 0
    if not picked or picked[0].id != take.id:
        picked_at = max(svc.clock.now(), picked_at + _TICK_SECONDS)
    moves = [
        _move(svc, chain, steps, group, replace(take, picked_at=picked_at))
        for chain, steps, group in read
        if rules.picked_id(chain, group) != take.id
    ]
    return PickPlan(take, chains, [job for job in picked if job.id != take.id], picked_at, moves)


def pick(svc: Services, take: Job, *, replaces: str | None, fingerprint: str | None) -> PickPlan:
    """Carries out the pick's plan, and gives that plan. The other arguments say what the person saw."""
    for _ in patiently():
        planned = plan(svc, take)
        if (old := planned.replaces) and old.id != replaces:
            message = (
                f"This step's pick is {old.id}, and nothing was changed. To pick again, which pays for the "
                "steps after it again, give that id as `replaces`."
            )
            raise Rejected("already_picked", message, status=409, job_id=old.id)
        if not planned.moves and take.picked_at == planned.picked_at:
            return planned
        if fingerprint not in (None, planned.fingerprint):
            message = (
                "The steps after this pick changed after it was priced, so nothing was picked or paid. "
                "Pick again to see the new price."
            )
            raise Rejected("pick_changed", message, status=409)
        with caps.counting_caps(svc):
            if svc.jobs.write_together(*_changes(svc, planned)):
                return planned
        take = svc.jobs.require(take.id)
    raise AssertionError


def _chains_that_want(svc: Services, take: Job) -> list[Job]:
    """Leaves out a chain that was dropped from its sheet or replaced, since nobody wants its later steps."""
    users = {chain.id: chain for chain in svc.jobs.get_many(take.step_of)}
    having = [users[it] for it in take.step_of if it in users and _has_as_take(users[it], take)]
    if not having:
        advice = "Name one of its takes, which `payonce get` lists." if take.chain else ""
        message = f"{take.id} is not a take of a chain's step. {advice}".strip()
        raise Rejected("not_a_take", message, status=409)
    if take.status != "succeeded" or take.erasure:
        state = "was erased" if take.erasure else f"is {take.status}"
        raise Rejected("wrong_status", f"That take {state}; only a succeeded take can be picked.", status=409)
    wanted = [chain for chain in having if rules.takes_picks(chain) and _is_current_version(svc, chain)]
    # With no sheet to say which of several ended chains is meant, only the newest is run again.
    if not (wanted := [it for it in wanted if it.batches or not it.terminal or it is wanted[-1]]):
        message = "No chain would go on from that take: its row was edited or dropped, or its chain canceled."
        raise Rejected("take_not_wanted", message, status=409)
    return wanted


def _has_as_take(chain: Job, take: Job) -> bool:
    return any(step.take and step.job_id == take.id for step in chain.chain.steps) if chain.chain else False


def _is_current_version(svc: Services, chain: Job) -> bool:
    first = svc.jobs.get(chain.redo_of) if chain.redo_of else chain
    return first is None or first.chosen_id == chain.id


def _move(svc: Services, chain: Job, steps: list[Job | None], group: range, take: Job) -> Move:
    if None in steps[: group.stop]:
        message = f"A step of {chain.id} has expired, so the chain cannot go on. Start a new one."
        raise Rejected("step_expired", message, status=409)
    order = svc.blobs.order_of(chain)
    kept = [take if step and step.id == take.id else step for step in steps[: group.stop]]
    move = Move(chain, order, steps, group, chain_steps.ahead_of(svc, chain, order, kept))
    if chain.request.inputs_gone and not inputs.uploaded_again(svc, chain):
        needed = {
            blank
            for pinned, job in zip(order.steps, move.ahead, strict=True)
            if job is None
            for blank in chain_steps.blanks_of(pinned)
        }
        for file in (it for it in chain.request.own_files if it.blank in needed):
            message = (
                f"The file that {chain.id} had for {file.blank} is no longer kept, and a later step needs "
                "it. Upload it again, and then pick. Nothing was paid."
            )
            raise Rejected("request_gone", message, status=409)
    return move


def _changes(svc: Services, planned: PickPlan) -> list[tuple[Job | None, Job]]:
    now, take = svc.clock.now(), planned.take
    changes: dict[str, tuple[Job | None, Job]] = {
        take.id: (take, replace(take, picked_at=planned.picked_at)),
        **{old.id: (old, replace(old, picked_at=None)) for old in planned.others},
    }
    moving = [move.chain.id for move in planned.moves]
    reused = {job.id for move in planned.moves for job in move.ahead if job}
    for chain, order, steps, group, ahead in planned.moves:
        for pinned in order.steps[group.stop : takes.before_a_pick(order.steps, ahead)]:
            svc.home.check_can_start(pinned.preset.provider)
        moved = rules.pick(chain, now, take_id=take.id, picked_at=planned.picked_at)
        if files := inputs.uploaded_again(svc, chain):
            moved = upkeep.restore_inputs(moved, now, inputs=files)
        held = new_jobs.reserve_steps(svc, chain, order, ahead)
        changes[chain.id] = chain, rules.hold(moved, now, held=held)
        for step in (it for it in steps[group.stop :] if it and it.unsent and it.id not in reused):
            # A step that is not withdrawn is written too, so that a chain which leaves it at this moment is
            # noticed.
            changes[step.id] = step, step if is_wanted(svc, step, moving) else versions.withdraw(step, now)
    return list(changes.values())
