"""A chain's steps: those that it has reached, what the next asks for, and whether a job has done that."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from payonce.config.model import Config
from payonce.core import chains, presets, summary
from payonce.core.errors import Rejected
from payonce.core.job import InputFile, Job, digest, step_id
from payonce.core.presets import FILE_URL, Param, Value
from payonce.core.request import JobRequest, Order, PinnedStep
from payonce.jobs import inputs, results
from payonce.jobs.services import Services


class Work(NamedTuple):
    params: dict[str, Value]
    files: tuple[InputFile, ...]
    summary: str  # of what the chain's caller gave for this step, and none of the chain's own words


def steps_of(svc: Services, job: Job) -> list[Job | None]:
    """Those that a chain has reached."""
    return [svc.jobs.get(it) for it in job.chain.job_ids] if job.chain else []


def order_for(config: Config, name: str, values: dict[str, Value], callback_url: str | None = None) -> Order:
    """With each step's preset as it is now, so that an edit changes no chain that has begun."""
    chain = config.preset(name)
    own = ((step, config.preset(step.preset)) for step in chain.steps)
    steps = tuple(PinnedStep(step, it, presets.fallbacks(it, config.presets)) for step, it in own)
    return Order(values=values, callback_url=callback_url, steps=steps, revision=chain.revision)


def work_for(
    svc: Services, order: Order, given: Sequence[InputFile], pinned: PinnedStep, done: Mapping[str, Job]
) -> Work:
    """`given` are the chain's files, and `done` its earlier steps, by name."""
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
    # Its own values only, since it may outlive this chain's erasure in another.
    used = presets.blanks(pinned.step.params)
    asked = Order(values={name: it for name, it in (order.values or {}).items() if name in used})
    line = summary.line(asked, [it for it in given if it.blank in used])
    return Work(
        presets.values(pinned.preset, _params(pinned, found)),
        own,
        f"{pinned.step.name}: {line}".removesuffix(": ")[: summary.CHARACTERS],
    )


def known_values(
    order: Order, pinned: PinnedStep, missing: Collection[str] = ()
) -> tuple[dict[str, Value], dict[str, Param]]:
    """Before the chain begins: the step's values, checked, and the params that await others."""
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


def reusable(svc: Services, owner: str, request: JobRequest, ready: Sequence[InputFile]) -> set[int]:
    """The positions of the steps that this request would not pay for. Its files need not be uploaded yet."""
    if not request.lineage:
        return set()
    chain = svc.config.preset(str(request.preset))
    order = order_for(
        svc.config, str(request.preset), presets.values(chain, request.params or {}, partial=True)
    )
    files = {
        blank: inputs.unpinned(svc, owner, request, blank, it)
        for blank, it in inputs.named_in(request, chain).items()
    }
    files |= {it.blank: it for it in ready}
    found: dict[int, Job] = {}
    for position, pinned in enumerate(order.steps):
        done = {order.steps[at].step.name: it for at, it in found.items() if it.status == "succeeded"}
        lineage = request.lineage.get(pinned.step.name)
        if lineage and all(it.step in done for it in chains.references(pinned.step).values()):
            with suppress(Rejected):  # it would not start
                work = work_for(svc, order, list(files.values()), pinned, done)
                used = [it.id for it in found.values()]
                if job := find(svc, owner, order, pinned, work, lineage, used)[1]:
                    found[position] = job
    return set(found)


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
) -> tuple[str, Job | None]:
    """The step's key, and its job if it has one. `used` are the ids of the same chain's earlier steps."""
    values = work.params | {it.blank: inputs.identity(owner, it) for it in work.files}
    revisions = order.revision, pinned.preset.revision
    identity = chains.step_identity(pinned.step.preset, revisions, values, lineage)
    for generation in count():
        key = f"step:{digest(identity, generation)[:32]}"
        job = svc.jobs.get(step_id(owner, key))
        if job is None or (job.id not in used and _can_be_reused(job)):
            return key, job
    raise AssertionError


def _can_be_reused(job: Job) -> bool:
    stopping = job.attempt.cancel_requested and not job.terminal
    return job.request.order is not None and job.status != "canceled" and not stopping


def _params(pinned: PinnedStep, found: Mapping[str, Value]) -> dict[str, Any]:
    params = chains.step_params(pinned.step, pinned.preset, found)
    params.pop(FILE_URL, None)  # it has a file, and is no param
    return params


def _without(values: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: it for name, it in values.items() if name not in names}
