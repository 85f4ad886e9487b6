"""Watching, canceling or settling all the jobs that some filters choose: a batch, for example."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Literal, NamedTuple

from payonce.core import shell, tags
from payonce.core.job import WITHDRAWN
from payonce.core.wording import counted
from payonce_client import CanceledJob, Filters, Job, Refused
from payonce_tools.commands.unreported import new_key
from payonce_tools.connection.api import unthrottled
from payonce_tools.connection.remote import Connection
from payonce_tools.connection.waiting import Poller, TimedOut, WaitForMany, is_worth_waiting
from payonce_tools.terminal import arguments, cost, job_text, outdated, output, spend_text
from payonce_tools.terminal.exits import Exit, Failure, exit_for
from payonce_tools.terminal.options import confirm
from payonce_tools.terminal.progress import Meter

_REFUSALS_SHOWN = 10
_READ_ONE_BY_ONE = 50  # A round of waiting reads at most this many jobs that a lookup cannot find.


Action = Literal["resume", "retry", "resubmit", "accept", "abandon"]
_STATUSES: dict[Action, tuple[str, ...]] = {
    "resume": ("gave_up",),
    "retry": ("failed",),
    "resubmit": ("unconfirmed",),
    "accept": ("gave_up",),
    "abandon": ("unconfirmed", "gave_up"),
}
_FREE: dict[Action, str] = {
    "resume": "Nothing is paid.",
    "accept": "Their files are taken as they are. Only a chain's later steps are paid for.",
    "abandon": "Nothing more is paid, and any result at the provider is given up.",
}


class Options(NamedTuple):
    yes: bool
    wait: bool
    timeout: int | None
    as_json: bool
    attempt: int | None = None  # If this is set, only jobs at this attempt are acted on.
    key: str | None = None
    max_usd: Decimal | None = None


def watch(client: Connection, filters: Filters, *, timeout: int | None, as_json: bool) -> Exit:
    if not (jobs := _still_wanted(client, _find(client, filters))):
        raise Failure("No job matches.", code="job_not_found")
    return _report(client, _wait(client, jobs, timeout), as_json=as_json)


def act(client: Connection, action: Action, filters: Filters, options: Options) -> Exit:
    arguments.refuse_empty({"--key": options.key})
    jobs = _eligible(client, action, _still_wanted(client, _find(client, filters)), options.attempt)
    if not jobs:
        output.note(
            f"No job that matches is {' or '.join(_STATUSES[action])}, so there is nothing to {action}."
        )
        return _report(client, [], as_json=True) if options.as_json else Exit.OK
    _confirm(client, action, jobs, options)
    key = options.key or new_key()
    if action not in _FREE:
        client.again = f"the same command with --key {shell.quote(key)}"
        output.note(f"To repeat this command without paying again, add: --key {shell.quote(key)}")
    done, refused = _apply(client, action, jobs, key)
    ending = follow(client, done, options)
    return Exit.ERROR if refused else Exit.OK if action == "abandon" else ending


def follow(client: Connection, jobs: Sequence[Job], options: Options) -> Exit:
    """Reports on jobs that were just acted on, after waiting if that is asked or they need this command."""
    followed = [*jobs, *(client.get(it) for it in {chain for job in jobs for chain in job.step_of})]
    if client.take_on(followed) or options.wait or options.timeout is not None:
        jobs = _wait(client, followed, options.timeout)
    return _report(client, jobs, as_json=options.as_json)


def cancel(client: Connection, filters: Filters, *, force: bool, yes: bool, as_json: bool) -> Exit:
    if not (jobs := _find(client, filters)[::-1]):
        raise Failure("No job matches.", code="job_not_found")
    # Waiting jobs are canceled first, or a slot that a cancel frees would start one of them.
    unended = [job for job in jobs if not job.terminal]
    unended.sort(key=lambda job: not (job.waiting_for or job.status == "queued"))
    if unended:
        sent = spend_text.phrase(spend_text.of_jobs(_sent_once(client, unended)))
        confirm(
            f"Cancel {counted(len(unended), 'job')} ({_tally(unended)})? The jobs that were already sent "
            f"have cost {sent}.",
            yes=yes,
        )
    with Meter() as meter:
        answers = [unthrottled(client.cancel, job, force=force) for job in meter.track("Canceling", unended)]
    refused = [it for it in answers if it.cancel == "refused"]
    if as_json:
        output.print_json({"jobs": answers})
    else:
        _print_cancels(answers, refused, ended=len(jobs) - len(unended))
    return Exit.ERROR if refused else Exit.OK


def _find(client: Connection, filters: Filters) -> list[Job]:
    """Returns the matching jobs, oldest first. A chain is listed without its steps."""
    by_tag = bool(filters.get("tags"))
    everything = list(client.list(**(client.with_own_owner(filters) if by_tag else filters)))
    withdrawn = {job.id for job in everything if job.error and job.error.code == WITHDRAWN}
    found = [job for job in everything if job.id not in withdrawn]
    ids = {job.id for job in found}
    # A step keeps its tags after its chain has left it to another, or has been withdrawn.
    steps = {step.job_id for job in found for step in job.steps or ()}
    return [
        job
        for job in reversed(found)
        if job.id not in steps
        and ids.isdisjoint(job.step_of)
        and not (by_tag and job.is_step and job.erased)
        and not (job.terminal and withdrawn.intersection(job.step_of))
    ]


def _still_wanted(client: Connection, jobs: Sequence[Job]) -> list[Job]:
    """Leaves out each failed job whose row was dropped or redone, since it is no longer part of its batch."""
    stopped = [job for job in jobs if job.status == "failed" and tags.BATCH in job.tags]
    dropped = {plan.job_id for plan in client.plans_of(stopped) if plan.dropped}
    if dropped:
        output.note(
            f"Left out, since their rows were dropped or redone: {counted(len(dropped), 'failed job')}."
        )
    return [job for job in jobs if job.id not in dropped]


def _eligible(client: Connection, action: Action, jobs: Sequence[Job], attempt: int | None) -> list[Job]:
    """Returns the jobs that the action applies to.

    Where several chains have stopped at one step, it returns that step, since acting on it once carries them
    all on.
    """
    chosen: dict[str, Job] = {}
    for job in jobs:
        if job.status not in _STATUSES[action] or job.erased or attempt not in (None, job.attempt):
            continue
        if action == "accept" and not job.can_accept:
            continue
        if action == "resubmit" and job_text.reported_now(job):
            output.note(
                f"{job.id} is left out: its provider may have it. See: payonce get {job.id}", "yellow"
            )
            continue
        is_held_up = job.error is not None and job.error.code == f"step_{job.status}"
        steps = (job.steps or ()) if is_held_up else ()
        stopped_id = next(
            (step.job_id for step in steps if step.job_id and step.status == job.status), job.id
        )
        chosen[stopped_id] = unthrottled(client.get, stopped_id) if stopped_id in chosen else job
    return list(chosen.values())


def _confirm(client: Connection, action: Action, jobs: Sequence[Job], options: Options) -> None:
    if (price := _FREE.get(action)) is None:
        plans = client.plans_of(jobs)
        outdated.warn_of_old_requests(plans)
        estimates = cost.prices(plan.to_pay_again for plan in plans)
        cost.hold_to(options.max_usd, estimates)
        price = cost.sentence(estimates)
        if action == "resubmit":
            price += " Each may have been charged once already."
    what = f"{action.capitalize()} {counted(len(jobs), 'job')}"
    if options.yes:
        output.note(f"{what}. {price}")
    confirm(f"{price} {what}?", yes=options.yes)


def _apply(client: Connection, action: Action, jobs: Sequence[Job], key: str) -> tuple[list[Job], int]:
    """Returns the jobs that were acted on, and how many were not."""
    calls: dict[Action, Callable[[Job], Job]] = {
        "resume": client.resume,
        "retry": partial(client.retry, key=key),
        "resubmit": partial(client.resolve, resubmit=True, key=key),
        "accept": partial(client.resolve, accept=True),
        "abandon": partial(client.resolve, abandon=True),
    }
    done = []
    with Meter() as meter:
        for job in meter.track("Working", jobs):
            try:
                done.append(unthrottled(calls[action], job))
                client.take_on(done[-1:])
            except Refused as error:
                output.note(f"{job.id}: {error.message}", "yellow")
                if error.status in (401, 403) or error.reset_at:  # The rest would be refused too.
                    break
    if left := len(jobs) - len(done):
        output.note(f"{counted(left, 'job')} left as before.", "yellow")
    return done, left


def _report(client: Connection, jobs: Sequence[Job], *, as_json: bool) -> Exit:
    if as_json:
        output.print_json({"jobs": jobs})
    elif jobs:
        spent = spend_text.phrase(spend_text.of_jobs(_sent_once(client, jobs)))
        so_far = " so far" if any(job.steps and not job.terminal for job in jobs) else ""
        output.say(f"{counted(len(jobs), 'job')}: {_tally(jobs)}. Cost{so_far}: {spent}.")
        if any(job.needs_attention for job in jobs):
            output.note("To see those that need you: payonce list --needs-attention", "yellow")
        for blocker in job_text.blockers(jobs):
            output.note(blocker, "yellow")
    return max(map(exit_for, jobs), default=Exit.OK)


def _sent_once(client: Connection, jobs: Sequence[Job]) -> Iterator[Job]:
    """Yields jobs whose spend adds up to what has been sent. A step that chains share counts once."""
    seen: set[str] = set()
    for job in jobs:
        reached = {step.job_id: step.status for step in job.steps or () if step.job_id and step.status}
        statuses = reached or {job.id: job.status}
        uncounted = [
            job_id for job_id, status in statuses.items() if job_id not in seen and status != "queued"
        ]
        # A chain's own spend is the sum of its steps', so they are read only if some must be left out.
        yield from [job] if uncounted == list(statuses) else filter(None, map(client.find, uncounted))
        seen.update(statuses)


def _wait(client: Connection, found: Sequence[Job], timeout: int | None) -> list[Job]:
    me, jobs = client.me().owner, {job.id: job for job in found}
    # A lookup reads 100 jobs at once, but finds only the caller's own keys. The others are read by id.
    by_key = {job.key: job for job in found if job.owner == me and not job.is_step}
    poller, meter = Poller(client, by_key), Meter()

    def read_round() -> list[Job]:
        others = [job for job in jobs.values() if job.active and (job.owner != me or job.is_step)]
        others.sort(key=lambda job: job.blocked)  # Jobs that cannot move must not take up every read.
        try:
            seen = poller.round()
        finally:  # The poller will not read again what it saw end before an error.
            jobs.update((job.id, job) for job in by_key.values())
        seen += map(client.get, others[:_READ_ONE_BY_ONE])
        jobs.update((job.id, job) for job in seen)
        return seen

    def check_and_show() -> None:
        active = [job for job in jobs.values() if job.active]
        client.check_can_wait(*active)
        ended, blockers = len(jobs) - len(active), job_text.blockers(active)
        meter.show("Waiting", ended, len(jobs), _tally(jobs.values()), blockers)

    def stopped(code: str, exit: Exit) -> Failure:
        message = f"Stopped waiting, with {_tally(jobs.values())}. Nothing was canceled."
        return Failure(message, code=code, exit=exit)

    try:
        with meter:
            if is_worth_waiting(found):
                check_and_show()
                wait = WaitForMany(read_round, jobs.values, timeout=timeout, listening=client.listening)
                wait.run(check_and_show)
    except TimedOut:
        raise stopped("wait_stopped", Exit.NO_ANSWER) from None
    except KeyboardInterrupt:
        raise stopped("interrupted", Exit.INTERRUPTED) from None
    return list(jobs.values())


def _print_cancels(answers: list[CanceledJob], refused: list[CanceledJob], *, ended: int) -> None:
    for job in refused[:_REFUSALS_SHOWN]:
        output.note(f"{job.id}: {job.cancel_reason}{' Add --force.' if job.cancel_needs_force else ''}")
    if len(refused) > _REFUSALS_SHOWN:
        output.note(f"And {len(refused) - _REFUSALS_SHOWN:,} more.")
    counts = Counter(it.cancel for it in answers) + Counter({"had already ended": ended})
    output.say(f"Cancels: {', '.join(f'{count:,} {outcome}' for outcome, count in counts.items())}.")


def _tally(jobs: Collection[Job]) -> str:
    names = Counter("waiting for a pick" if job.waiting_for == "pick" else job.status for job in jobs)
    return ", ".join(f"{count:,} {name}" for name, count in names.most_common())
