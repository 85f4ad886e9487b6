"""`payonce usage`: the last days' spend, or a report on a month or on chosen jobs."""

import csv
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from typer import Option

from payonce.core.wording import counted
from payonce.sheets.cells import shielded
from payonce_client import Amounts, Filters, Report, ReportRow, Spend, Usage
from payonce_tools.commands.filters import with_filters
from payonce_tools.connection.connect import connect
from payonce_tools.terminal import output, spend_text
from payonce_tools.terminal.exits import misuse
from payonce_tools.terminal.options import Json

_UNSPLIT = "(earlier, not split)"
_MEANING = "A stated cost is the provider's own figure. Attempts without one are estimated, or else unknown."


@with_filters
def usage(
    *,
    days: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Cover this many UTC days, including today. The default is 7."),
    ] = None,
    month: Annotated[str | None, Option(metavar="YYYY-MM", help="Report on this UTC month instead.")] = None,
    by: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="Split the report by any of owner, provider, preset, day and tag:NAME, joined by commas. "
            "By default it is this month's, by provider.",
        ),
    ] = None,
    filters: Filters,
    as_csv: Annotated[bool, Option("--csv", help="Print the report as CSV.")] = False,
    as_json: Json = False,
) -> None:
    """Show what was spent.

    By default it lists recent days by provider and owner. With a filter and no --month, it covers every
    month.
    """
    is_report = as_csv or month is not None or by is not None or any(filters.values())
    if is_report and days is not None:
        raise misuse("--days does not go with --month, --by, --csv or a filter. For a period, use --since.")
    if as_csv and as_json:
        raise misuse("Give either --csv or --json.")
    client = connect()
    found = (
        client.spend(month, by=("provider" if by is None else by).split(","), **filters)
        if is_report
        else client.usage(days=days or 7)
    )
    if as_json:
        output.print_json(found)
    elif isinstance(found, Usage):
        _print_days(found, "today" if days == 1 else f"in the last {days or 7} days")
        spend_text.warn_of_near_caps(client)
    elif as_csv:
        _print_csv(found)
    else:
        _print_report(found)


def _print_days(found: Usage, period: str) -> None:
    if not found.usage:
        output.note(f"No jobs {period}.")
        return
    for column in ("day", "provider", "owner"):
        groups: dict[str, list[Spend]] = defaultdict(list)
        for spend in found.usage:
            groups[getattr(spend, column)].append(spend)
        rows = [
            (name, sum(it.jobs for it in spends), *spend_text.cells(_amounts(spends)))
            for name, spends in sorted(groups.items())
        ]
        output.print_table((column.upper(), "ATTEMPTS", *spend_text.COLUMNS), rows)
        output.say()
    attempts = counted(sum(it.jobs for it in found.usage), "attempt")
    output.say(f"Total {period} (UTC): {attempts}, {spend_text.phrase(_amounts(found.usage))}")
    output.note(_MEANING, "dim")
    if found.truncated:
        output.note("Some rows did not fit, so these totals are too low. Ask for fewer --days.", "yellow")


def _amounts(spends: Sequence[Spend]) -> Amounts:
    return spend_text.total(
        Amounts(spend.stated_usd or "0", spend.estimated_usd or "0", spend.unknown) for spend in spends
    )


def _print_report(report: Report) -> None:
    if report.rows:
        headers = (*(it.upper() for it in report.by), "JOBS", "ATTEMPTS", *spend_text.COLUMNS)
        rows = [(*_names(it, "(none)"), it.jobs, it.attempts, *spend_text.cells(it)) for it in report.rows]
        output.print_table(headers, rows)
        output.say()
        jobs = counted(report.total.jobs, "job")
        period = f"{report.month} (UTC)" if report.month else "all months"
        output.say(f"Total for {period}: {jobs}, {spend_text.phrase(report.total)}")
        output.note(_MEANING, "dim")
    else:
        output.note(f"No jobs in {report.month}." if report.month else "No jobs.")
    for cap in report.caps:
        output.note(spend_text.cap(cap), "yellow" if cap.near else "dim")


def _print_csv(report: Report) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow((*report.by, "jobs", "stated_usd", "estimated_usd", "unknown"))
    for row in report.rows:
        names = (shielded(output.plain(it)) for it in _names(row, ""))
        writer.writerow((*names, row.jobs, row.stated_usd, row.estimated_usd, row.unknown))


def _names(row: ReportRow, missing: str) -> list[str]:
    return [_UNSPLIT if row.unsplit else missing if it is None else it for it in row.group.values()]
