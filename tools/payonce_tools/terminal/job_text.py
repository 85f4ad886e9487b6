"""Jobs, for people to read."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from rich.filesize import decimal as file_size
from rich.text import Text

from payonce.core import shell
from payonce.core.tags import BATCH
from payonce.core.wording import counted
from payonce_client import Job, ResultFile
from payonce_tools.terminal import output, spend_text
from payonce_wire import Preview

WAITING_FOR_PICK = "waiting_for_pick"  # Lists and results files show this in place of `running`.
_STATUS_STYLES = {
    "succeeded": "green",
    "failed": "red",
    "canceled": "dim",
    "gave_up": "yellow",
    "unconfirmed": "yellow",
    WAITING_FOR_PICK: "yellow",
}
_WAITING = {
    "slot": "waiting for a slot",
    "provider": "the provider cannot take it yet",
    "pick": "waiting for a pick",
}
_UNSAVED = ("save_failed", "download_refused", "result_too_large")
_OUTPUT_CHARACTERS = 2000
_NARROWEST = 80


def status(name: str) -> Text:
    return output.text(name, _STATUS_STYLES.get(name, "cyan"))


def status_name(job: Job) -> str:
    return WAITING_FOR_PICK if job.waiting_for == "pick" else job.status


def lost_tags(asked: Iterable[tuple[Job, Mapping[str, str] | None]]) -> Iterator[str]:
    """Yields a warning if existing jobs lack tags that were asked for, since a report by tag would miss them.

    The `batch` tag does not count, since it is payonce that adds it.
    """
    lost = [
        {name for name, value in (tags or {}).items() if name != BATCH and job.tags.get(name) != value}
        for job, tags in asked
    ]
    if names := sorted(set().union(*lost)):
        jobs = counted(sum(map(bool, lost)), "job")
        yield f"A job keeps its first tags, so these were not set on {jobs}: {', '.join(names)}."


def state(job: Job) -> Text:
    """Returns the job's status, with whatever explains it."""
    details = [
        _WAITING.get(job.waiting_for or "", job.waiting_for),
        "cancel requested" if job.cancel_requested and not job.terminal else None,
        "erased" if job.erased else None,
    ]
    return Text.assemble(status(job.status), *(f", {output.plain(it)}" for it in details if it))


def blockers(jobs: Iterable[Job]) -> list[str]:
    """Returns a line for each thing that holds these jobs up, and advice if a person must clear any."""
    held = {(job.providers[0], job.blocker.cause): job.blocker for job in jobs if job.blocker}
    lines = [str(blocker) for blocker in held.values()]
    for provider in dict.fromkeys(name for (name, _), blocker in held.items() if blocker.needs_person):
        lines.append(
            f"Unsent jobs are kept, and are paid for once {provider} takes them, unless you cancel them."
        )
        lines.append(to_continue(provider))
    return lines


def to_continue(provider: str) -> str:
    return f"To go on as soon as that is fixed: payonce continue {shell.quote(provider)}"


def doubt(file: ResultFile) -> str:
    return f"{file.name} may not be the result: {file.doubt}."


def duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length)} {unit}"
    return f"{max(0, round(seconds))} s"


def seconds_since(timestamp: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()


def print_job(job: Job, *, as_json: bool, whole: bool = False, saved: bool = False) -> None:
    if as_json:
        output.print_json(job)
        return
    _print_rows([*_facts(job, whole), *(_history(job) if whole else ())], output.say)
    if not saved and (lines := _next_steps(job)):
        output.note()
        for line in lines:
            output.note(line)


def print_preview(preview: Preview, write: Callable[[Text], None]) -> None:
    holder = preview.held_by
    rows: list[tuple[str, object]] = [
        ("Provider id", preview.provider_job_id),
        ("State", preview.state or f"not known. {preview.problem}"),
        ("Held by", holder and f"{holder.id}, of {holder.owner}, with the idempotency key {holder.key}"),
        ("Reported", "the provider named it for this job" if preview.reported_for_this_job else None),
        *(("Result", link) for link in preview.links),
        ("Provider says", preview.reply),
    ]
    _print_rows(rows, write)


def reported_now(job: Job) -> list[str]:
    """Returns the unconfirmed ids that the provider may have the job's present attempt under."""
    return [it.provider_job_id for it in job.reported_ids if it.attempt == job.attempt]


def _print_rows(rows: Sequence[tuple[str, object]], write: Callable[[Text], None]) -> None:
    width = max(len(label) for label, _ in rows) + 2
    for label, value in rows:
        if value is not None:
            shown = value if isinstance(value, Text) else output.text(value)
            write(Text.assemble((label.ljust(width), "dim"), shown))


def print_jobs(jobs: Sequence[Job]) -> None:
    rows = [
        (output.text(job.id), status(status_name(job)), job.provider, duration(seconds_since(job.created_at)))
        for job in jobs
    ]
    headers = ("ID", "STATUS", "PROVIDER", "AGE")
    if not output.out.is_terminal:
        lines = [(*row, job.summary or "-", job.key) for row, job in zip(rows, jobs, strict=True)]
        output.print_table((*headers, "REQUEST", "IDEMPOTENCY KEY"), lines)
        return
    # An id takes half of a terminal's width, so the request has a line of its own.
    cells = [[it if isinstance(it, Text) else output.text(it) for it in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
    for row, job in zip(cells, (None, *jobs), strict=True):
        for cell, width in zip(row, widths, strict=True):
            cell.set_length(width)
        key = output.text(job.key if job else "IDEMPOTENCY KEY")
        _say_clipped(Text.assemble(*row, key, style="" if job else "dim"))
        if job and job.summary:
            _say_clipped(output.text(f"  {job.summary}", "dim"))


def _say_clipped(line: Text) -> None:
    line.truncate(max(output.out.width, _NARROWEST), overflow="ellipsis")
    output.say(line)


def _facts(job: Job, whole: bool) -> Iterator[tuple[str, object]]:
    yield "Job", job.id
    yield "Status", state(job)
    yield "Error", job.error and f"{job.error.message} ({job.error.code})"
    if job.blocker:
        yield "Waiting", output.text(job.blocker.message, "yellow")
        yield "Last response", job.blocker.provider_said
    yield "Idempotency key", job.key
    yield "Preset", job.preset
    yield "Fell back to", job.fallback
    yield "Resubmit at", job.resubmit_at
    yield from _request(job) if whole or job.submission else [("Request", job.summary)]
    yield "Tags", ", ".join(f"{name}={value}" for name, value in job.tags.items()) or None
    yield "Step of", ", ".join(job.step_of) or None
    for number, step in enumerate(job.steps or ()):
        reached = (
            f"{step.status}  {step.job_id}{'  (reused)' * step.reused}" if step.job_id else "not started"
        )
        name = f"{step.name}, take {step.take}" if step.take else step.name
        yield "" if number else "Steps", f"{name}: {reached}{'  (picked)' * step.picked}"
    yield "Provider", None if job.steps else job.provider
    if job.submission:
        yield "Sent at", job.submission.sent_at
        sent_key = job.submission.idempotency_key
        yield "Sent with", sent_key and f"the idempotency key {sent_key}"
    yield "Provider id", job.provider_job_id
    if not job.terminal:
        yield "Provider says", job.provider_status
        yield "Progress", None if job.progress is None else f"{job.progress:.0%}"
        yield "Time left", None if job.eta_seconds is None else f"about {duration(job.eta_seconds)}"
    yield "Attempt", job.attempt if job.attempt > 1 else None
    yield "Cost", _cost(job)
    for charge in job.second_charges:
        yield "Also charged", f"{charge.provider_job_id}, for attempt {charge.attempt}"
    for reported in job.reported_ids:
        yield "Possibly", f"{reported.provider_job_id}, for attempt {reported.attempt} (not confirmed)"
    for unlinked in job.unlinked_ids:
        yield "Unlinked", unlinked
    for file in job.files:
        yield "File", f"{file.name} ({file.content_type}, {file_size(file.bytes)})"
        yield "Doubt", file.doubt and output.text(doubt(file), "yellow")
    yield from _answer(job)
    if whole or not job.files:  # When a job has files, its output is mostly the provider's links to them.
        yield "Output", _brief(job.output)
    yield "Metadata", _brief(job.metadata)


def _answer(job: Job) -> Iterator[tuple[str, object]]:
    """Yields the lines of a model's answer or a transcript, which is also the job's file."""
    text = job.output.get("text") if job.files and isinstance(job.output, dict) else None
    if not isinstance(text, str):
        return
    more = "… (`payonce download` saves all of it)" * (len(text) > _OUTPUT_CHARACTERS)
    for number, line in enumerate((text[:_OUTPUT_CHARACTERS].strip() + more).splitlines()):
        yield "" if number else "Text", line


def _request(job: Job) -> Iterator[tuple[str, object]]:
    if (request := job.request) is None:
        return
    yield "Like", request.like
    for number, (name, value) in enumerate((request.params or {}).items()):
        yield "" if number else "Params", f"{name}={_brief(value)}"
    yield "Endpoint", job.endpoint
    yield "Input", _brief(request.input)
    for file in request.files:
        kept = "" if file.kept else ", no longer kept"
        yield "Input file", f"{file.key or file.name} ({file_size(file.bytes)}{kept})"


def _cost(job: Job) -> str | None:
    if job.spend is None:  # A token is not shown what a job costs.
        return None
    if job.steps:
        return spend_text.phrase(job.spend)
    if job.attempts or job.second_charges:
        return f"{spend_text.phrase(job.spend)}, over {counted(job.attempt, 'attempt')}"
    return _attempt_cost(job.cost_usd, job.estimate_usd)


def _attempt_cost(cost_usd: str | None, estimate_usd: str | None) -> str:
    return f"${cost_usd}" if cost_usd else f"${estimate_usd} estimated" if estimate_usd else "unknown"


def _history(job: Job) -> Iterator[tuple[str, object]]:
    yield "Owner", job.owner
    yield "Tier", job.tier
    for past in job.attempts:
        cost = f"cost {_attempt_cost(past.cost_usd, past.estimate_usd)}"
        details = (
            past.status,
            past.provider,
            past.provider_job_id,
            cost,
            past.error.message if past.error else None,
        )
        yield f"Attempt {past.attempt}", ", ".join(filter(None, details))
    for number, moment in enumerate(job.timeline):
        code = output.text(f" ({moment.code})" if moment.code else "")
        line = Text.assemble(output.text(f"{moment.at}  "), status(moment.status), code)
        yield "" if number else "Timeline", line


def _brief(value: object) -> str | None:
    if value is None:
        return None
    written = json.dumps(value, ensure_ascii=False)
    if len(written) <= _OUTPUT_CHARACTERS:
        return written
    return f"{written[:_OUTPUT_CHARACTERS]}… (--json shows all of it)"


def no_files(job: Job) -> str:
    return f"The job has no files. Its output is in: payonce get {job.id} --json"


def _next_steps(job: Job) -> list[str]:
    if job.blocked:
        kept = f"It is kept, and is paid for once it can be sent. To drop it: payonce cancel {job.id}"
        return [kept, to_continue(job.providers[0])]
    if job.takes:
        return [
            "To look at a take: payonce download TAKE. Then pick one, which shows its price first:",
            *(f"  payonce pick {take.job_id}   # {take.name}, take {take.take}" for take in job.takes),
        ]
    if job.active:
        return [f"To follow it: payonce watch {job.id}"]
    if job.terminal:
        steps = [f"To save its files: payonce download {job.id}"] if job.files else []
        if job.status == "failed" and not job.erased:
            steps.append(f"To pay for another attempt: payonce retry {job.id} --attempt {job.attempt}")
        return steps
    if job.can_accept:
        holder = next((it.job_id for it in job.steps or () if it.status == "gave_up"), job.id)
        return [
            f"Look at the file (payonce download {holder}), then run one of:",
            f"  payonce resolve {job.id} --accept   # it is the result",
            f"  payonce resume {job.id}             # download it again, which costs nothing",
            f"  payonce resolve {job.id} --abandon  # close the job, so that it can be retried",
        ]
    if job.status == "gave_up":
        code = job.error and job.error.code
        if code == "result_expired":
            return [f"To close it, so that it can be retried: payonce resolve {job.id} --abandon"]
        if code == "no_result":
            return [
                f"If its preset or description is at fault, correct that and run: payonce resume {job.id}",
                f"To close it, so that it can be retried: payonce resolve {job.id} --abandon",
            ]
        lead = "The provider may still finish it. To poll it again"
        if code in _UNSAVED:
            lead = "The provider has finished. To try saving the result again"
        elif code == "step_gave_up":
            lead = "To resume the step that gave up"
        return [f"{lead}, which costs nothing:", f"  payonce resume {job.id}"]
    if job.status == "unconfirmed":
        lead, ids = "have this job. Look for it there, then run", reported_now(job) or ["ID"]
        if not job.can_link:
            lead, ids = "have charged for this, and has no job to look up. Run", []
        return [
            f"{job.providers[0]} may or may not {lead} one of:",
            *(f"  payonce resolve {job.id} --provider-job-id {shell.quote(it)}" for it in ids),
            f"  payonce resolve {job.id} --resubmit --attempt {job.attempt}",
            f"  payonce resolve {job.id} --abandon",
        ]
    return []
