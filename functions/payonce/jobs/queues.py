"""How many jobs wait for a provider, and why, in words."""

from collections import Counter

from msgspec import Struct

from payonce.jobs.services import Services
from payonce.store import listing, slots

# Those that a provider turned away have had their turn, so they are the oldest of the queued.
_QUEUED_READ = 200
_PAUSE_CAUSES: dict[str | None, str] = {
    "funds": "the account there is out of funds",
    "auth": "it refused the API key",
    "no_key": "no API key is stored for it",
}


class ProviderView(Struct, omit_defaults=True):
    name: str
    max_in_flight: int | None
    in_flight: int | None
    paused: str | None
    paused_reason: str | None
    queued: int
    queued_more: bool
    waiting_reason: str | None
    warning: str | None = None  # only where paying is not safe, as under `payonce dev`


def refused_for_now(svc: Services) -> Counter[str]:
    """By provider: jobs that were turned away, and will be sent again."""
    jobs = svc.jobs.get_many(listing.oldest(svc.shards, "queued", _QUEUED_READ))
    return Counter(
        it.provider for it in jobs if it.status == "queued" and it.error and not it.attempt.waiting
    )


def view(svc: Services, name: str, refused: int, *, for_admin: bool) -> ProviderView:
    account = svc.config.account(name)
    reason = f"{name} is busy or out of reach. Jobs are sent again until it takes them." if refused else None
    in_use, waiting, paused, paused_reason = None, 0, None, None
    if account.slots is not None:
        state = slots.read(svc.table, name, account)
        in_use, waiting = slots.in_use(svc.shards, name, state), listing.count_waiting(svc.shards, name)
        is_full = in_use >= account.slots
        if state.paused:
            reason = paused_reason = _why_paused(svc, name, state, in_use, is_full)
            # The refusal was an answer to someone's job, so others see its code alone.
            paused = state.paused if for_admin else state.paused.partition(":")[0]
            if for_admin and state.trial_at is None:
                paused_reason += f" The refusal was: {state.paused.partition(': ')[2]}"
        elif waiting and not refused:
            about_to_start = "A slot is free, and the next job is about to start."
            reason = _why_full(svc, name, in_use, state.holders) if is_full else about_to_start
    return ProviderView(
        name=name,
        max_in_flight=account.slots,
        in_flight=in_use,
        paused=paused,
        paused_reason=paused_reason,
        queued=min(waiting + refused, listing.MOST_COUNTED),
        queued_more=waiting + refused > listing.MOST_COUNTED,
        waiting_reason=reason,
        warning=svc.warnings.get(name),
    )


def _why_paused(svc: Services, name: str, state: slots.Slots, in_use: int, is_full: bool) -> str:
    if state.trial_at is None:
        why = _PAUSE_CAUSES.get(state.pause_cause, "it refused a job for lack of funds or for the API key")
        return f"{name} is paused because {why}. Once that is mended, an admin can continue it."
    when = f"at {_time(svc, state.trial_at)}" if state.trial_at > svc.clock.now() else "as soon as one can go"
    return (
        f"{name} is paused because its last submits got no clear answer. "
        f"One job will try it again {when}{' if it has a slot' * is_full}, "
        "and the rest follow if that is taken. "
        + (_why_full(svc, name, in_use, state.holders) if is_full else "An admin can continue it sooner.")
    )


def _why_full(svc: Services, name: str, in_use: int, holders: set[str]) -> str:
    full = "Its one slot is in use" if in_use == 1 else f"All {in_use} slots are in use"
    if not (stuck := [it for it in svc.jobs.get_many(sorted(holders)[:_QUEUED_READ]) if it.needs_attention]):
        return f"{full}. The next job starts when one ends."
    free_at = min(it.status_at for it in stuck) + svc.config.account(name).attention_slot_seconds
    which = "a job that needs" if len(stuck) == 1 else "jobs that need"
    until = f"One is freed at {_time(svc, free_at)}, or when its job is settled."
    return f"{full}, {len(stuck)} by {which} a person. {until}"


def _time(svc: Services, moment: float) -> str:
    return f"{svc.clock.date(moment):%Y-%m-%d %H:%M} UTC"
