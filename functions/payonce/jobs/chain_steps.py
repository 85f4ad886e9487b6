"""A chain's steps: those that it has reached, what the next asks for, and whether a job has done that."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from payonce.config.model import Config
from payonce.core import chains, presets, sends, summary, takes
from payonce.core.errors import Rejected
from payonce.core.job import InputFile, Job, digest, step_id
from payonce.core.presets import FILE_URL, Param, Value
from payonce.core.request import Order, PinnedStep
from payonce.jobs import inputs, results, sent
from payonce.jobs.services import Services


class Work(NamedTuple):
    params: dict[str, Value]
    files: tuple[InputFile, ...]
    # The summary has what the chain's caller gave for this step, and none of the chain's own text.
    summary: str


def steps_of(svc: Services, job: Job) -> list[Job | None]:
    """Reads the steps that a chain has reached. A job that is no chain has none."""
    return [svc.jobs.get(it) for it in job.chain.job_ids] if job.chain else []


def steps_left(svc: Services, job: Job) -> list[Job]:
    """Reads the jobs that were the chain's steps under its earlier picks."""
    return list(filter(None, map(svc.jobs.get, job.chain.left if job.chain else ())))


def order_for(config: Config, name: str, values: dict[str, Value], callback_url: str | None = None) -> Order:
    """Pins each step's preset as it is now, so that an edit changes no chain that has begun."""
    chain = config.preset(name)
    steps = []
    for step in chain.steps:
        preset = config.preset(step.preset)
        pinned = PinnedStep(step, preset, presets.fallbacks(preset, config.presets))
        numbers = range(1, step.takes + 1) if step.takes > 1 else ()
        steps += [replace(pinned, step=chains.as_take(step, it), take=it) for it in numbers] or [pinned]
    return Order(values=values, callback_url=callback_url, steps=tuple(steps), revision=chain.revision)


def blanks_of(pinned: PinnedStep) -> set[str]:
    return presets.blanks(pinned.step.params)


def work_for(
    svc: Services, order: Order, given: Sequence[InputFile], pinned: PinnedStep, done: Mapping[str, Job]
) -> Work:
    """Works out a step's values and files from the chain's files, `given`, and its earlier steps, `done`."""
    found: dict[str, Value] = {FILE_URL: FILE_URL, **(order.values or {})}
    files = {it.blank: it for it in given}
    for blank, reference in chains.references(pinned.step).items():
        source = done[reference.step]
        if reference.path is None:
            found[blank], files[blank] = results.file_of(svc, source, f"{{{{{blank}}}}}")
            continue
        output = svc.blobs.get(source.result.output, object) if source.result.output else None
        if (value := chains.field_at(output, reference.path)) is None:
            message = f"The output of {source.id} has no text or number at {{{{{blank}}}}}."
            raise Rejected("no_such_field", message, status=409)
        found[blank] = value
    own = tuple(
        replace(files[blank], blank=name)
        for name, template in pinned.step.params.items()
        if (blank := presets.whole_blank(template) or "") in files
    )
    # The summary has only this step's values, since another chain may keep the step after this one is erased.
    used = blanks_of(pinned)
    asked = Order(values={name: it for name, it in (order.values or {}).items() if name in used})
    line = summary.line(asked, [it for it in given if it.blank in used])
    name = f"{pinned.name}, take {pinned.take}" if pinned.take else pinned.name
    return Work(
        presets.values(pinned.preset, _params(pinned, found)),
        own,
        f"{name}: {line}".removesuffix(": ")[: summary.CHARACTERS],
    )


def known_values(
    order: Order, pinned: PinnedStep, missing: Collection[str] = ()
) -> tuple[dict[str, Value], dict[str, Param]]:
    """Gives the step's values that are known before the chain begins, and the params that must wait."""
    references = chains.references(pinned.step)
    unknown = {*missing, *(blank for blank, it in references.items() if it.path is not None)}
    given = pinned.step.params
    awaited = {
        name: it for name, it in pinned.preset.params.items() if presets.blanks(given.get(name)) & unknown
    }
    params = _params(pinned, {**(order.values or {}), **dict.fromkeys(references, "an earlier step's")})
    with naming(pinned):
        values = presets.values(pinned.preset, _without(params, awaited), partial=True)
    return _without(values, awaited), awaited


def lay_out(
    svc: Services,
    owner: str,
    order: Order,
    files: Sequence[InputFile],
    lineage: Mapping[str, str],
    reached: Sequence[Job | None] = (),
    *,
    redo_at: float | None,
) -> list[Job | None]:
    """Gives each step of a chain the job that it has reached or would reuse, or None if it would make one."""
    jobs = list(reached)
    for pinned in order.steps[len(jobs) :]:
        earlier = takes.chosen_by_name(order.steps, jobs).items()
        done = {name: job for name, at in earlier if (job := jobs[at]) and job.status == "succeeded"}
        found, label = None, lineage.get(pinned.step.name)
        if label and all(it.step in done for it in chains.references(pinned.step).values()):
            with suppress(Rejected):  # A step that could not start reuses nothing.
                work = work_for(svc, order, files, pinned, done)
                used = [job.id for job in jobs if job]
                found = find(svc, owner, order, pinned, work, label, used, redo_at=redo_at)[1]
        jobs.append(found)
    return jobs


def ahead_of(svc: Services, chain: Job, order: Order, reached: Sequence[Job | None]) -> list[Job | None]:
    """Lays out a chain that exists, as it would go on from these steps."""
    assert chain.chain
    files, lineage = chain.request.inputs, chain.chain.lineage
    return lay_out(svc, chain.owner, order, files, lineage, reached, redo_at=chain.redone_at)


def name_the_work(
    owner: str,
    order: Order,
    files: Sequence[InputFile],
    lineage: Mapping[str, str],
    jobs: Sequence[Job | None],
) -> list[str]:
    """Names each step before a pick. Two chains' steps have one name only if `find` would give both one job.

    A step with no job yet is named by what it asks for, with earlier steps' names in place of their results.
    """
    names: list[str] = []
    given = {**(order.values or {}), **{it.blank: inputs.identity(owner, it) for it in files}}
    for pinned, job in zip(order.steps[: takes.before_a_pick(order.steps, jobs)], jobs, strict=False):
        earlier = takes.chosen_by_name(order.steps, jobs[: len(names)])
        results = {
            blank: digest(names[earlier[reference.step]], reference.path)
            for blank, reference in chains.references(pinned.step).items()
        }
        params = presets.fill(pinned.step.params, given | results)
        asked = [
            pinned.step.preset,
            order.revision,
            pinned.preset,
            lineage.get(pinned.name),
            pinned.take or 1,
        ]
        name = job.id if job else sends.content_hash([*asked, params])
        while name in names:  # One chain never uses a job for two of its steps.
            name = digest(name)
        names.append(name)
    return names


@contextmanager
def naming(pinned: PinnedStep) -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        error.message = f"Step {pinned.step.name}: {error.message}"
        raise


def find(
    svc: Services,
    owner: str,
    order: Order,
    pinned: PinnedStep,
    work: Work,
    lineage: str,
    used: Collection[str],
    *,
    redo_at: float | None,
) -> tuple[str, Job | None]:
    """Returns the key that a new job for this step would get, and the job that has the step, if any.

    `used` are the ids of the same chain's earlier steps. A chain that was made as a redo, at `redo_at`, does
    not take a step that had failed by then.
    """
    values = work.params | {it.blank: inputs.identity(owner, it) for it in work.files}
    revisions = order.revision, pinned.preset.revision
    identity = chains.step_identity(pinned.step.preset, revisions, values, lineage, pinned.take or 1)
    wanted, failed = sent.of_preset(svc.config, owner, pinned.preset, work.params, work.files), None
    for generation in count():
        key = f"step:{digest(identity, generation)[:32]}"
        if (job := svc.jobs.get(step_id(owner, key))) is None:
            return key, failed
        if job.id in used or not _can_be_reused(svc, job, wanted):
            continue
        if job.status != "failed":
            return key, job
        if redo_at is None or job.status_at > redo_at:
            failed = job
    raise AssertionError


def _can_be_reused(svc: Services, job: Job, wanted: sends.Send) -> bool:
    """Whether the job sent what the step would send now.

    A step's identity has only its preset's name, and that preset may have been edited since.
    """
    stopping = job.attempt.cancel_requested and not job.terminal
    if job.request.order is None or job.status == "canceled" or stopping:
        return False
    return sends.are_same(sent.of_job(svc, job, svc.blobs.order_of(job))[0], wanted)


def _params(pinned: PinnedStep, found: Mapping[str, Value]) -> dict[str, Any]:
    params = chains.step_params(pinned.step, pinned.preset, found)
    params.pop(FILE_URL, None)  # {{file_url}} travels among the step's files, and is no param.
    return params


def _without(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: it for name, it in values.items() if name not in names}
