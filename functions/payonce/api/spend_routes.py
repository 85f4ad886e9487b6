"""What jobs have cost."""

import re
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

import payonce_wire as wire
from payonce.api.filters import FilterQuery, filter_of
from payonce.api.routing import Call, Routes
from payonce.core import money, owners
from payonce.core.errors import Rejected
from payonce.core.request import Short, Visitor
from payonce.jobs import spend_report
from payonce.jobs.caps import monthly_use
from payonce.jobs.spend_report import Sum
from payonce.jobs.view import spend_view
from payonce.store import spend_records, usage

ROUTES = Routes()

# This many rows fit in one response.
_USAGE_ROWS = 10_000


class UsageQuery(Struct):
    days: Annotated[int, Meta(ge=1, le=92)] = 7


class ReportQuery(FilterQuery):
    month: Annotated[str, Meta(max_length=100)] | None = None
    by: Annotated[str, Meta(max_length=400)] = ""
    tier: Short | None = None  # The report's `caps` are those of this tier.
    sent_only: bool = False  # This leaves out the attempts that are still queued.
    cursor: Annotated[str, Meta(pattern=spend_records.CURSOR_PATTERN)] | None = None


class CapsQuery(Struct):
    visitor: Visitor | None = None
    tier: Short | None = None


@ROUTES.add("GET /v1/usage", {200: wire.Usage}, query=UsageQuery)
def read_usage(call: Call) -> wire.Usage:
    """Get recent spend by UTC day, owner and provider. Estimates stand in for unknown costs."""
    days = usage.days_back(call.svc.clock.today(), call.query.days)
    rows = [
        wire.Spend(
            **asdict(spend_view(row.amounts)),
            day=row.day,
            owner=row.owner,
            provider=row.provider,
            jobs=row.jobs,
            usd=money.to_usd(row.micros),
        )
        for row in islice(usage.read(call.svc.shards, days, call.caller.scope), _USAGE_ROWS + 1)
    ]
    return wire.Usage(tuple(rows[:_USAGE_ROWS]), len(rows) > _USAGE_ROWS)


@ROUTES.add("GET /v1/spend", {200: wire.Report}, query=ReportQuery)
def read_spend(call: Call) -> wire.Report:
    """Report the spend of a month, or of the jobs that match filters. Add up its pages."""
    svc, query = call.svc, call.query
    owner = call.caller.asking_about(query.owner, query.visitor)
    if not call.caller.may_read(owner):
        raise Rejected("forbidden", "Another owner's spend needs an admin API key.", status=403)
    # An owner's own report includes its visitors, as its cap does.
    with_visitors = query.with_visitors or not call.caller.may("reach_every_owner")
    wanted, this_month = replace(filter_of(call, owner), with_visitors=with_visitors), svc.clock.today()[:7]
    month = query.month or (None if spend_report.is_narrowed(wanted) else this_month)
    if month and not re.fullmatch(r"2[0-9]{3}-(0[1-9]|1[0-2])", month):
        raise Rejected("invalid_query", "`month` is a year and a month, such as 2026-12.")
    by = spend_report.dimensions(query.by)
    page = spend_report.page(svc, month, by, wanted, cursor=query.cursor, sent_only=query.sent_only)
    rows = [
        wire.ReportRow(
            **asdict(_total(page.groups[names])), group=dict(zip(by, names, strict=True)), unsplit=False
        )
        for names in sorted(page.groups, key=lambda group: [(it is None, it) for it in group])
    ]
    if page.unsplit:
        rows.append(wire.ReportRow(**asdict(_total(page.unsplit)), group=dict.fromkeys(by), unsplit=True))
    caps = _caps(call, owner or call.caller.owner, usage.days_of(month or this_month)[-1])
    return wire.Report(month, tuple(by), tuple(rows), _total(page.total), caps, page.next_cursor)


@ROUTES.add("GET /v1/caps", {200: wire.CapList}, query=CapsQuery)
def list_caps(call: Call) -> wire.CapList:
    """See how much of your monthly caps, or of a visitor's, is used."""
    return wire.CapList(_caps(call, call.caller.acting_for(call.query.visitor), call.svc.clock.today()))


def _caps(call: Call, owner: str, day: str) -> tuple[wire.MonthlyCap, ...]:
    tier = call.caller.tier
    if call.caller.may("act_for_visitors") and owners.is_end_user(owner):
        call.svc.config.check_tier(tier := call.query.tier)
    own, *_, deployment = usage.budgets(owner, call.svc.config.caps, tier)
    caps = monthly_use(call.svc, [own, deployment] if call.caller.may("reach_every_owner") else [own], day)
    return tuple(cap for cap in caps if cap.name == "jobs_per_month" or call.caller.may("see_dollar_caps"))


def _total(summed: Sum) -> wire.ReportTotal:
    return wire.ReportTotal(**asdict(spend_view(summed.amounts)), jobs=summed.jobs, attempts=summed.attempts)
