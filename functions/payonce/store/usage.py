"""Spending by UTC day, in the counters that caps are checked against. They move with the job's own write.

A month has no counter of its own. Its other days are read, and what they leave is the most for today.
Around midnight two days can be written at once, so each write then also depends on the other day's counter.
A day's counter that is too busy for one item is sharded, and its cap is then shared among the shards.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple

from msgspec.structs import replace

from payonce.config.model import Cap, Caps
from payonce.core import money, owners, shares, spend
from payonce.core.clock import utc_text
from payonce.core.errors import Rejected, TransientError
from payonce.core.job import Job, Reservation
from payonce.core.spend import Amounts, Charge
from payonce.homes.interfaces import AtMost, Condition, Delete, Is, Item, Key, Table, Update, Write
from payonce.homes.schema import TTL_ATTRIBUTE
from payonce.store import spend_records
from payonce.store.shards import (
    GUARDED_SECONDS,
    MARK,
    REFUSING_SECONDS,
    Collided,
    Shards,
    any_order,
    shard_key,
    summed,
)

KEPT_DAYS = 400
# This prefix marks the share of an owner's counters that its visitors spent.
_VISITORS = "visitor_"
_CAPPED = ("jobs", "micros")
# This stands in a provider's place for the steps that a chain holds room for. Caps count them, and reports do
# not.
_HELD = ""
_EARLIER_DAYS_SECONDS = 300  # A reading of an earlier day's shards is reused for this long.
# For this long on either side of midnight, a write can race with one that is dated the other day.
_MIDNIGHT_SECONDS = 60
# A sharded day has too many items to depend on, so the next day gives its last writes this long to land.
_SHARDS_SETTLE_SECONDS = 5

Period = Literal["day", "month"]


class Budget(NamedTuple):
    """One of the counters that an owner's jobs are added to, and its cap."""

    owner: str | None  # This is None for the deployment's budget.
    cap: Cap
    whose: str
    share: str = ""

    @property
    def name(self) -> str:
        return _name(self.owner)

    def limits(self, period: Period) -> dict[str, int]:
        """Gives the cap's limits for the period, by counter."""
        cap = self.cap
        jobs = cap.jobs_per_day if period == "day" else cap.jobs_per_month
        usd = cap.usd_per_day if period == "day" else cap.usd_per_month
        both = {"jobs": jobs, "micros": None if usd is None else money.to_micros(usd)}
        return {counter: most for counter, most in both.items() if most is not None}


class CapReached(Rejected):
    def __init__(self, budget: Budget, period: Period, day: str) -> None:
        limits = budget.limits(period)
        amounts = " or ".join(
            f"{most} jobs" if counter == "jobs" else f"${money.to_usd(most)}"
            for counter, most in limits.items()
        )
        reset_at = _midnight_after(day if period == "day" else days_of(day[:7])[-1]).timestamp()
        passed, resets = f"This would exceed {budget.whose} cap", f"It resets at {utc_text(reset_at)}."
        message = f"{passed} of {amounts} a {period}. {resets}"
        super().__init__("cap_reached", message, status=429, reset_at=reset_at)
        # An end user who knew the dollars could work out what a job costs.
        self.without_dollars = f"{passed} for the {period}. {resets}" if "micros" in limits else message
        self.counter = _key(day, budget.name)


class OtherDayMoved(Exception):
    """The day across midnight has spent more since it was read, so the month must be read again."""


class _Allowance(NamedTuple):
    most: dict[str, int]  # Each capped counter may hold at most this much today.
    refusal: CapReached | None = None
    # This write changes nothing, and fails if the day across midnight has spent more.
    across_midnight: Update | None = None


class DailySpend(NamedTuple):
    day: str
    owner: str
    provider: str
    jobs: int
    micros: int
    amounts: Amounts
    # This part has no spend records, since an earlier release reserved it.
    unsplit_jobs: int
    unsplit: Amounts


def budgets(owner: str, caps: Caps, tier: str | None) -> Iterator[Budget]:
    yield Budget(owner, caps.for_owner(owner, tier), "your")
    if sponsor := owners.sponsor(owner):
        yield Budget(sponsor, caps.for_owner(sponsor), "this app's", _VISITORS)
    yield Budget(None, caps.deployment, "the deployment's")


def writes(shards: Shards, jobs: Sequence[tuple[Job | None, Job]], caps: Caps, room: int) -> list[Write]:
    """Gives the writes to counters and spend records that these changes to one owner's jobs imply.

    Each job is given as it was before and after its change. They are counted together, so that a step takes
    over its chain's reservation with no cap in the way. `room` is how many items the transaction has left.
    """
    # Changes are summed by day, counter and provider, since a transaction can name each item only once.
    changes: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    reserving: dict[str, Job] = {}  # This is the job that reserves on each day.
    found: dict[Key, Write] = {}
    for before, job in jobs:
        earlier = spend.charges(before) if before else {}
        for number, charge in spend.charges(job).items():
            held, was = charge.reservation, earlier.get(number)
            if held is None or charge == was:
                continue
            changes[held.day].update(_counted(charge))
            if was:
                changes[held.day].subtract(_counted(was))
            else:
                reserving[held.day] = job
            if held.itemized and (was is None or was.amounts != charge.amounts):
                record = spend_records.write(job, held, charge, is_new=not was, expires_at=_expiry(held.day))
                found[record.key] = record
        for sign, chain in ((-1, before and before.chain), (1, job.chain)):
            for held in chain.held.values() if chain else ():
                changes[held.day].update({("jobs", _HELD): sign, ("micros", _HELD): sign * held.micros})
                reserving.setdefault(held.day, job)
    growing = {day for day in reserving if _grows(changes[day])}
    # A new reservation goes last, since it alone can need many shards.
    for day in sorted((it for it in changes if any(changes[it].values())), key=growing.__contains__):
        job = reserving.get(day, jobs[0][1])
        counted = list(budgets(job.owner, caps, job.tier))
        for update in _updates(shards, counted, day, changes[day], room - len(found), day in growing):
            # An earlier attempt may change the very day that guards a reservation across midnight.
            same_item = found.get(update.key)
            found[update.key] = (
                replace(same_item, when=update.when, refusal=update.refusal) if same_item else update
            )
    return list(found.values())


def is_sharded(shards: Shards, job: Job) -> bool:
    held = job.attempt.reservation
    return held is not None and shards.knows(_key(held.day, _name(None)))


def check_room(shards: Shards, counted: Iterable[Budget], held: Reservation, *, jobs: int = 1) -> None:
    """Raises CapReached if the reservation would be refused now. It holds no place: only `writes` does."""
    for budget in counted:
        added = {"jobs": jobs, "micros": held.micros}
        most, refusal, _ = _allowance(shards, budget, held.day, added)
        today = shards.table.get(_key(held.day, budget.name)) if most else None
        if refusal and _passes(shards.total(today or {}, REFUSING_SECONDS), added, most):
            raise refusal


def room_left(shards: Shards, counted: Iterable[Budget], day: str) -> dict[str, int]:
    """Gives how much more the tightest of these caps allows today, for each counter that has one."""
    left: dict[str, int] = {}
    for budget in counted:
        periods: dict[Period, list[str]] = {"day": [day], "month": days_of(day[:7])}
        for period, days in periods.items():
            used = _sums(_items(shards, days, budget.owner)) if budget.limits(period) else {}
            for counter, most in budget.limits(period).items():
                left[counter] = max(0, min(most - used[counter], left.get(counter, most)))
    return left


def count_upload(table: Table, owner: str, day: str, most: int) -> None:
    reset_at = _midnight_after(day).timestamp()
    key, expiry = _key(day, f"uploads#{owner}"), {TTL_ATTRIBUTE: int(reset_at)}
    refusal = Rejected("cap_reached", f"You may start {most} uploads a day.", status=429, reset_at=reset_at)
    room = [AtMost("uploads", most - 1)]
    table.write(Update(key, set=expiry, add={"uploads": 1}, when=room, refusal=refusal))


def days_with_spend(table: Table, owner: str, today: str) -> list[str]:
    """Gives the days on which the owner has a counter.

    It looks a little past KEPT_DAYS, since an expired item is deleted late.
    """
    return [_day(item["pk"]) for item in _recent(table, _name(owner), today, KEPT_DAYS + 30)]


def hand_over(shards: Shards, owner: str, day: str, heir: str) -> None:
    """Adds a day's counter to the heir's, and deletes it. Raises ConditionFailed if it moves meanwhile."""
    key = _key(day, _name(owner))
    if (own := shards.table.get(key)) is None:
        return
    # The counter's own item goes last, since that is what says that there are shards.
    for items in (shards.read(key, 0).shards if MARK in own else [], [own]):
        if found := [it for it in items if it]:
            same = ("pk", MARK, *_CAPPED)
            deletes = [Delete(Key.of(it), when=[Is(name, (it.get(name),)) for name in same]) for it in found]
            added = Update(_key(day, _name(heir)), set={TTL_ATTRIBUTE: _expiry(day)}, add=summed(found))
            shards.table.write(*deletes, added)


def forget_uploads(table: Table, owner: str, today: str) -> None:
    for item in _recent(table, f"uploads#{owner}", today, 30):
        table.write(Delete(Key.of(item)))


def read(shards: Shards, days: list[str], owner: str | None) -> Iterator[DailySpend]:
    """Reads everyone's spend, or one owner's with that of all its visitors together."""
    if owner is None:
        for day in days:
            for item in map(shards.total, shards.table.query(f"usage#{day}", "owner#")):
                yield from _spends(item, item["sk"].removeprefix("owner#"), "")
        return
    for item in _items(shards, days, owner):
        yield from _spends(item, owner, "")
        yield from _spends(item, owners.visitor(owner, "*"), _VISITORS)


def read_deployment(shards: Shards, days: list[str]) -> Iterator[DailySpend]:
    """Reads the spend of all owners together."""
    for item in _items(shards, days, None):
        yield from _spends(item, "*", "")


def month_so_far(shards: Shards, budget: Budget, today: str, max_age: float) -> dict[str, int]:
    return _sums(_items(shards, [it for it in days_of(today[:7]) if it <= today], budget.owner, max_age))


def days_of(month: str) -> list[str]:
    first = datetime.fromisoformat(f"{month}-01")
    days = (first + timedelta(days=number) for number in range(31))
    return [it.date().isoformat() for it in days if it.month == first.month]


def days_back(last: str, count: int) -> list[str]:
    """Lists this many days, from `last` backwards."""
    return [(date.fromisoformat(last) - timedelta(days=back)).isoformat() for back in range(count)]


def _counted(charge: Charge) -> dict[tuple[str, str], int]:
    held, amounts = charge.reservation, charge.amounts
    if held is None or held.moved:
        return {}
    if held.itemized:
        counted = {"micros": amounts.stated + amounts.estimated, "itemized": 1, **amounts._asdict()}
    else:
        counted = {"micros": held.counted_micros}
    return {(counter, charge.provider): amount for counter, amount in {"jobs": 1, **counted}.items()}


def _grows(change: Mapping[tuple[str, str], int]) -> bool:
    return any(sum(amount for (name, _), amount in change.items() if name == it) > 0 for it in _CAPPED)


def _counters(budget: Budget, change: Mapping[tuple[str, str], int]) -> dict[str, int]:
    """Turns a change into the amounts to add to a budget's item, by attribute.

    Each amount counts for its provider, and those that caps limit count for the whole budget too.
    """
    added: Counter[str] = Counter()
    for (counter, provider), amount in change.items():
        if provider != _HELD and (amount or counter in _CAPPED):
            added[f"{budget.share}{counter}#{provider}"] += amount
        if counter in _CAPPED:
            added[counter] += amount
    return added


def _updates(
    shards: Shards,
    counted: list[Budget],
    day: str,
    change: Mapping[tuple[str, str], int],
    room: int,
    is_new: bool,
) -> Iterator[Update]:
    """Yields the writes to one day's counters. Only a new reservation is held to the caps."""
    for budget in counted:
        if budget.owner and owners.is_end_user(budget.owner):
            shards.forget_if_gone(_key(day, budget.name))
    expiry, order = {TTL_ATTRIBUTE: _expiry(day)}, None
    allowances = [
        _allowance(shards, it, day, _counters(it, change)) if is_new else _Allowance({}) for it in counted
    ]
    guards = [it.across_midnight for it in allowances if it.across_midnight]
    spare = room - len(guards) - len(counted)  # These items are left once each budget has one.
    for budget, (most, refusal, _) in zip(counted, allowances, strict=True):
        key, added = _key(day, budget.name), _counters(budget, change)
        if shards.knows(key):
            # Every budget uses the same order, so that a job collides with fewer others.
            order = order or any_order()
            parts = _share_out(shards, key, added, most, order, max(0, spare) + 1)
            if parts is None:
                raise refusal or AssertionError
            spare -= len(parts) - 1
        else:
            within: list[Condition] = [AtMost(counter, it - added[counter]) for counter, it in most.items()]
            parts = {key: (added, [*within, Is(MARK, (None,))] if within else [])}
        collision = Collided(key, _expiry(day))
        for place, (amounts, when) in parts.items():
            yield Update(place, set=expiry, add=amounts, when=when, refusal=refusal, collision=collision)
    yield from guards


def _share_out(
    shards: Shards,
    key: Key,
    added: Mapping[str, int],
    most: Mapping[str, int],
    order: list[int],
    most_pieces: int,
) -> dict[Key, tuple[dict[str, int], list[Condition]]] | None:
    """Says what to add to which shards, and on what conditions.

    Gives None if it does not fit in as many shards as may be written.
    """
    for max_age in (GUARDED_SECONDS, REFUSING_SECONDS):
        parts: dict[Key, tuple[dict[str, int], list[Condition]]] = defaultdict(lambda: ({}, []))
        for counter, limit in most.items():
            reading = shards.read(key, max_age)
            used, left = [it.get(counter, 0) for it in reading.shards], limit - reading.own.get(counter, 0)
            if sum(used) + added[counter] > left:
                break
            if added[counter] <= 0:
                continue
            ceilings = shares.ceilings(used, left)
            # A condition holds for a counter that is not there yet, which `used` has as 0.
            room = [ceiling - it for ceiling, it in zip(ceilings, used, strict=True)]
            if (pieces := shares.pieces(room, added[counter], order, most_pieces - len(parts))) is None:
                break
            for shard, amount in pieces.items():
                amounts, when = parts[shard_key(key, shard)]
                amounts[counter] = amount
                when.append(AtMost(counter, ceilings[shard] - amount))
        else:
            shared = {counter for amounts, _ in parts.values() for counter in amounts}
            first = next(iter(parts), shard_key(key, order[0]))
            parts[first][0].update((counter, it) for counter, it in added.items() if counter not in shared)
            return parts
    return None


def _allowance(shards: Shards, budget: Budget, day: str, added: Mapping[str, int]) -> _Allowance:
    most, guard = budget.limits("day"), None
    period: Period = "day"
    if monthly := budget.limits("month"):
        key = _key(day, budget.name)
        was_sharded = shards.knows(key)
        # The next day is read too, since midnight may have come since the reservation was dated.
        days = days_of(day[:7])[: int(day[8:]) + 1]
        items = {_day(it["pk"]): it for it in shards.table.get_many([_key(it, budget.name) for it in days])}
        today = shards.total(items.get(day, {}), GUARDED_SECONDS)
        others = _sums([_other_day(shards, it) for it in items.values() if it["pk"] != key.pk])
        left = {counter: it - others[counter] for counter, it in monthly.items()}
        if not most or _passes(today, added, left):
            period = "month"
        most |= {counter: min(it, most.get(counter, it)) for counter, it in left.items()}
        guard = _guard_across_midnight(shards, budget, day, items, was_sharded=was_sharded)
    refusal = CapReached(budget, period, day)
    # DynamoDB's condition would pass for a counter that does not exist yet, so this is checked here.
    if _passes({}, added, most):
        raise refusal
    return _Allowance(most, refusal, guard)


def _guard_across_midnight(
    shards: Shards, budget: Budget, day: str, items: Mapping[str, Item], *, was_sharded: bool
) -> Update | None:
    """Returns a write that fails if the day across midnight has spent more, or None if none is needed.

    Of two writes on either side of midnight that have not seen each other, it fails the second. `items` are
    the budget's counters as they were read, by day. `was_sharded` says that today's counter had been marked
    as sharded before that read. The mark fails yesterday's late writes, so there is then nothing to wait for.
    """
    now = shards.clock.date(shards.clock.now())
    is_late = now >= _midnight_after(day) - timedelta(seconds=_MIDNIGHT_SECONDS)
    other = (date.fromisoformat(day) + timedelta(days=1 if is_late else -1)).isoformat()
    since_midnight = (now - _midnight_after(min(day, other))).total_seconds()
    if other[:7] != day[:7] or not (is_late or since_midnight < _MIDNIGHT_SECONDS):
        return None
    seen = items.get(other, {})
    if MARK in seen and (is_late or since_midnight < _SHARDS_SETTLE_SECONDS):
        raise TransientError("The day's spending is being closed for midnight.")
    if is_late and MARK in items.get(day, {}) and since_midnight >= 0:
        raise TransientError("Midnight has passed since this request was dated.")
    if MARK in seen or (MARK in items.get(day, {}) if is_late else was_sharded):
        return None
    unmoved: list[Condition] = [AtMost(counter, seen.get(counter, 0)) for counter in budget.limits("month")]
    return Update(
        _key(other, budget.name),
        set={TTL_ATTRIBUTE: _expiry(other)},
        when=[*unmoved, Is(MARK, (None,))],
        refusal=OtherDayMoved(),
        # If the other day's item is too busy, today's counter is sharded, after which writes no longer need
        # this guard.
        collision=Collided(_key(day, budget.name), _expiry(day)),
    )


def _other_day(shards: Shards, item: Item) -> Item:
    """Reads an earlier day's total.

    No condition guards its shards, so a reading is reused for no longer than that day had been over.
    """
    if MARK not in item:
        return item
    read_at = shards.read(Key.of(item), _EARLIER_DAYS_SECONDS).at
    return shards.total(item, read_at - _midnight_after(_day(item["pk"])).timestamp())


def _passes(spent: Item, added: Mapping[str, int], most: Mapping[str, int]) -> bool:
    return any(spent.get(counter, 0) + added[counter] > it for counter, it in most.items())


def _sums(items: list[Item]) -> dict[str, int]:
    return {counter: sum(item.get(counter, 0) for item in items) for counter in _CAPPED}


def _spends(item: Item, owner: str, share: str) -> Iterator[DailySpend]:
    day, prefix = _day(item["pk"]), f"{share}jobs#"
    for provider in sorted(name.removeprefix(prefix) for name in item if name.startswith(prefix)):
        jobs, micros, itemized, *parts = (
            item.get(f"{share}{counter}#{provider}", 0)
            for counter in (*_CAPPED, "itemized", *Amounts._fields)
        )
        split = Amounts(*parts)
        # The rest is from an earlier release, which did not note which dollars a provider had stated, and
        # stored a missing estimate as 0.
        rest = micros - split.stated - split.estimated
        unsplit = Amounts(estimated=rest, unknown=0 if rest else jobs - itemized)
        amounts = spend.total([split, unsplit])
        yield DailySpend(day, owner, provider, jobs, micros, amounts, jobs - itemized, unsplit)


def _items(shards: Shards, days: list[str], owner: str | None, max_age: float = 0) -> list[Item]:
    found = shards.table.get_many([_key(day, _name(owner)) for day in days])
    return [shards.total(it, max_age) for it in found]


def _recent(table: Table, name: str, today: str, days: int) -> list[Item]:
    """Reads these counters from tomorrow's backwards."""
    tomorrow = _midnight_after(today).date().isoformat()
    return table.get_many([_key(day, name) for day in days_back(tomorrow, days + 1)])


def _name(owner: str | None) -> str:
    return "total" if owner is None else f"owner#{owner}"


def _key(day: str, name: str) -> Key:
    return Key(f"usage#{day}", name)


def _day(pk: str) -> str:
    return pk.removeprefix("usage#")


def _expiry(day: str) -> int:
    return int((_midnight_after(day) + timedelta(days=KEPT_DAYS)).timestamp())


def _midnight_after(day: str) -> datetime:
    return datetime.fromisoformat(day).replace(tzinfo=UTC) + timedelta(days=1)
