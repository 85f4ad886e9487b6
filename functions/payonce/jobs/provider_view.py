"""A provider as callers see it: its slots, how many jobs wait for it, and why."""

from collections import Counter

import payonce_wire as wire
from payonce.core import pauses
from payonce.core.pauses import Trouble
from payonce.jobs import blockers
from payonce.jobs.services import Services
from payonce.store import listing, slots, troubles

# Only this many of the oldest queued jobs are read. A job that a provider turned away has already reached the
# front of its line, so it is among them.
_QUEUED_READ = 200


def refused_for_now(svc: Services) -> Counter[str]:
    """Gives, by provider, the jobs that were turned away and will be sent again."""
    jobs = svc.jobs.get_many(listing.oldest(svc.shards, "queued", _QUEUED_READ))
    return Counter(
        it.provider for it in jobs if it.status == "queued" and it.error and not it.attempt.waiting
    )


def view(svc: Services, name: str, refused: int, *, for_admin: bool) -> wire.Provider:
    account, seen = svc.config.account(name), troubles.read(svc.table, name)
    waiting = listing.count_waiting(svc.shards, troubles.lines(name, seen).values())
    in_use, why_full = None, None
    if account.max_in_flight is not None:
        state = slots.read(svc.table, name)
        in_use = slots.in_use(svc.shards, name, state)
        if in_use >= account.max_in_flight:
            why_full = _why_full(svc, name, in_use, state.holders)

    def with_words(sentence: str, trouble: Trouble) -> str:
        """Adds the provider's last response for an admin only, since it was an answer to someone's job."""
        return f"{sentence} Its last response: {trouble.error.message}" if for_admin else sentence

    reason = paused = paused_reason = refusing = None
    if held_by := list(pauses.all_pauses(seen).values()):
        error = held_by[0].error
        paused = f"{error.code}: {error.message}" if for_admin else error.code
        sentences = [blockers.why_paused(svc, name, pause, name_model=for_admin) for pause in held_by]
        reason = " ".join(filter(None, (*sentences, why_full)))
        paused_reason = with_words(reason, held_by[0])
    elif refused:
        reason = f"{name} is busy or out of reach. Jobs are sent again until it takes them."
    elif waiting:
        reason = why_full or "The next job is about to start."
    if (rejected := seen.get(pauses.REJECTIONS)) and len(rejected.sources) >= account.pause_after_unknown:
        refusing = with_words(f"{name} refused each of the last jobs that it was sent.", rejected)
    return wire.Provider(
        name=name,
        max_in_flight=account.max_in_flight,
        in_flight=in_use,
        paused=paused,
        paused_reason=paused_reason,
        queued=min(waiting + refused, listing.MOST_COUNTED),
        queued_more=waiting + refused > listing.MOST_COUNTED,
        waiting_reason=reason,
        refusing=refusing,
        warning=svc.warnings.get(name),
    )


def _why_full(svc: Services, name: str, in_use: int, holders: set[str]) -> str:
    full = "Its one slot is in use" if in_use == 1 else f"All {in_use} slots are in use"
    if not (stuck := [it for it in svc.jobs.get_many(sorted(holders)[:_QUEUED_READ]) if it.needs_attention]):
        return f"{full}. The next job starts when one ends."
    free_at = min(it.status_at for it in stuck) + svc.config.account(name).attention_slot_seconds
    which = "a job that needs" if len(stuck) == 1 else "jobs that need"
    until = f"One is freed at {svc.clock.in_words(free_at)}, or when its job is settled."
    return f"{full}, {len(stuck)} by {which} a person. {until}"
