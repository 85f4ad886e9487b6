"""Checks a resolved request, and makes a job, a chain or a step of it. The caller stores it.

What would stop it from being sent is refused before it is recorded, and so before it is paid for.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from payonce.core import limits, presets, summary, takes
from payonce.core.errors import Rejected
from payonce.core.job import (
    Attempt,
    Chain,
    ChainStep,
    InputFile,
    Job,
    Request,
    Reservation,
    Unattended,
    digest,
    step_id,
)
from payonce.core.json_values import leaves
from payonce.core.presets import Preset, Value
from payonce.core.request import Fallback, JobRequest, Order, PinnedStep, Resolved
from payonce.core.rules import status, unattended
from payonce.jobs import caps, chain_steps, input_delivery, inputs, models, purchases, sent
from payonce.jobs.services import Services
from payonce.net import guard
from payonce.store import blobs, usage

T = TypeVar("T")

_KEEP_UPLOADS_HOURS = 24  # This applies to a job with no preset.


class Name(NamedTuple):
    id: str
    owner: str
    key: str


def check(svc: Services, wanted: Resolved, reused: Sequence[Job | None] = ()) -> list[Reservation]:
    """Refuses what could not be sent, and gives what the job, or each step, counts for against the caps.

    It writes no job. A file that has not been uploaded is checked as far as its size is known. A step that
    is `reused` is not paid for, so its model is not checked.
    """
    if wanted.order.steps:
        _check_steps(svc, wanted.order, {it.blank: it.bytes for it in wanted.files})
    else:
        _check_order(svc, wanted.provider, wanted.endpoint, wanted.order, wanted.files)
    _check_callback(svc, wanted.order)
    to_buy = [] if wanted.request.provider_job_id else purchases.of_request(svc.config, wanted)
    # The model is not checked for a request with the caller's own provider key, which may be paid for
    # already.
    for place, purchase in enumerate(() if wanted.order.provider_key else to_buy):
        if not any(reused[place : place + 1]):
            models.check(svc, purchase.provider, purchase.endpoint, purchase.input)
    return [caps.reserve(svc, wanted.owner, wanted.request.tier, it, attempt=1) for it in to_buy]


def new_job(svc: Services, name: Name, wanted: Resolved, reused: Sequence[Job | None]) -> Job:
    """Checks a request, and builds its job or chain without storing the job's item.

    `reused` has, for each step of a chain, the job that has done that step already.
    """
    own = [pinned.preset for pinned in wanted.order.steps] or list(filter(None, [wanted.preset]))
    # A fallback's missing key is better found now than in the night that it is needed.
    others = [it for preset in own for it in presets.fallbacks(preset, svc.config.presets).values()]
    for provider in [preset.provider for preset in (*own, *others)] or [wanted.provider]:
        svc.home.check_can_start(provider)
    wanted = replace(wanted, files=inputs.pin(svc, wanted))
    reservations = check(svc, wanted, reused)
    if wanted.order.steps:
        return _chain(svc, name, wanted, reservations, reused)
    return _paid_job(svc, name, wanted, next(iter(reservations), None), svc.config.presets)


def new_step(svc: Services, chain: Job, key: str, pinned: PinnedStep, work: chain_steps.Work) -> Job:
    """Makes an ordinary job of the preset as it was when the chain was made. The chain then writes it."""
    assert chain.chain
    preset = pinned.preset
    request = JobRequest(
        preset=pinned.step.preset,
        max_polls=chain.request.max_polls or None,
        deadline_seconds=chain.request.deadline_seconds or None,
        tags=chain.tags,
        tier=chain.tier,
    )
    endpoint = svc.provider(preset.provider).resolve_endpoint(preset.endpoint)
    order = sent.order_of(preset, work.params)
    wanted = Resolved(chain.owner, request, preset, preset.provider, endpoint, order, work.files)
    (reservation,) = check(svc, wanted)
    if held := chain.chain.held.get(takes.label(pinned)):
        reservation = replace(reservation, day=held.day)
    name = Name(step_id(chain.owner, key), chain.owner, key)
    job = _paid_job(svc, name, wanted, reservation, pinned.fallbacks, is_reserved=held is not None)
    # No request of a caller's has this fingerprint, so none has the same key at the provider either.
    return replace(job, made_for=chain.id).with_request(
        fingerprint=key, summary=work.summary, keep_inputs_hours=chain.request.keep_inputs_hours
    )


def reserve_the_rest(svc: Services, chain: Job) -> dict[str, Reservation]:
    """Gives what each step that the chain has not reached counts for against the caps, by its label."""
    return _reserve(svc, chain, purchases.not_reached(svc, chain))


def reserve_steps(
    svc: Services, chain: Job, order: Order, jobs: Sequence[Job | None]
) -> dict[str, Reservation]:
    """Gives the reservations for the steps still to be made, if the chain had these jobs as its steps."""
    return _reserve(svc, chain, _to_make(order, purchases.of_steps(svc.config, order), jobs))


def _reserve(svc: Services, chain: Job, to_buy: Mapping[str, purchases.Purchase]) -> dict[str, Reservation]:
    return {label: caps.reserve(svc, chain.owner, chain.tier, it, attempt=1) for label, it in to_buy.items()}


def _to_make(order: Order, each: Sequence[T], jobs: Sequence[Job | None]) -> dict[str, T]:
    """Keeps what belongs to the steps that have no job and come before any pick, by their labels."""
    steps = order.steps[: takes.before_a_pick(order.steps, jobs)]
    return {takes.label(step): it for step, it, job in zip(steps, each, jobs, strict=False) if job is None}


def _paid_job(
    svc: Services,
    name: Name,
    wanted: Resolved,
    reservation: Reservation | None,
    others: Mapping[str, Preset],
    *,
    is_reserved: bool = False,
) -> Job:
    """Makes a job that is not a chain. Its preset's fallbacks are looked up in `others`."""
    request, order, policies = wanted.request, wanted.order, Unattended()
    # A caller's own idempotency key is known to this provider alone, and to one attempt, so such a job gets
    # no fallback or resubmit.
    if wanted.preset and not order.provider_key:
        line = presets.fallbacks(wanted.preset, others)
        order = replace(order, fallbacks=_fallbacks(svc, line, order.values or {}, wanted.files))
        policies = unattended.pinned(wanted.preset, has_fallback=bool(order.fallbacks))
    provider, configured = svc.provider(wanted.provider), svc.config.provider(wanted.provider)
    taken_over = request.provider_job_id and provider.handle_for(request.provider_job_id, wanted.endpoint)
    now = svc.clock.now()
    first = Attempt(
        provider=provider.name,
        endpoint=wanted.endpoint,
        unattended=policies,
        queued_at=now,
        reservation=reservation,
    )
    to_reserve = [reservation] if reservation and not is_reserved else []
    job = _build_job(svc, name, replace(wanted, order=order), first, to_reserve).with_request(
        max_polls=request.max_polls or configured.polling.max_polls,
        deadline_seconds=request.deadline_seconds or configured.polling.deadline_seconds,
    )
    if taken_over:
        return status.take_over(job, now, taken_over)
    return status.line_up(job, now, needs_slot=configured.account.has_slots)


def _fallbacks(
    svc: Services, line: Mapping[str, Preset], params: Mapping[str, Any], files: Sequence[InputFile]
) -> tuple[Fallback, ...]:
    """Gives the fallbacks that could take this request. One that would refuse it is passed over."""
    found = []
    for name, other in line.items():
        with suppress(Rejected):
            values = presets.values(other, params)
            _check_preset(svc, other, values, {it.blank: it.bytes for it in files})
            found.append(Fallback(name, other, values))
    return tuple(found)


def _chain(
    svc: Services, name: Name, wanted: Resolved, prices: Sequence[Reservation], reused: Sequence[Job | None]
) -> Job:
    """Makes a chain. It reserves every step that comes before a pick, so that a cap buys whole chains."""
    now, lineage, pinned = svc.clock.now(), wanted.request.lineage or {}, wanted.order.steps
    # The label includes the time, since a key that has expired and is used again is another piece of work.
    own = digest(name.id, now)[:32]
    steps = tuple(
        ChainStep(
            each.name, each.step.preset, each.preset.provider, lineage.get(each.name, own), take=each.take
        )
        for each in pinned
    )
    held = _to_make(wanted.order, prices, reused)
    known = all(it.estimate_micros is not None for it in prices)
    job = _build_job(svc, name, wanted, Attempt(provider=wanted.provider, queued_at=now), list(held.values()))
    chain = Chain(steps, sum(it.micros for it in prices) if known else None, advance_at=now, held=held)
    return status.move(replace(job, chain=chain), "running", now)


def _build_job(
    svc: Services, name: Name, wanted: Resolved, first: Attempt, to_reserve: Sequence[Reservation]
) -> Job:
    """Builds the job from its request, and stores any large part of it. The job itself is not written."""
    request, preset, order, files = wanted.request, wanted.preset, wanted.order, wanted.files
    # Records are written before their job, and nothing would delete those of a job that a cap then refused.
    if to_reserve and (blobs.needs_record(order) or blobs.needs_record(request.metadata)):
        whole = replace(to_reserve[0], micros=sum(it.micros for it in to_reserve))
        budgets = usage.budgets(name.owner, svc.config.caps, request.tier)
        usage.check_room(svc.shards, budgets, whole, jobs=len(to_reserve))
    asked = Request(
        fingerprint="",  # create.py or `new_step` sets it.
        preset=request.preset,
        like=request.like,
        order=svc.blobs.put(name.id, "order", order),
        summary=summary.line(order, files) if blobs.needs_record(order) else None,
        has_input=order.input is not None or bool(order.steps),
        metadata=None if request.metadata is None else svc.blobs.put(name.id, "metadata", request.metadata),
        inputs=files,
        file_names=request.file_names or {},
        download_name=request.download_name,
        keep_inputs_hours=preset.keep_uploads_hours if preset else _KEEP_UPLOADS_HOURS if files else 0,
        has_callback=order.callback_url is not None,
        max_polls=request.max_polls or 0,
        deadline_seconds=request.deadline_seconds or 0,
    )
    return Job(
        **name._asdict(),
        tags=request.tags or {},
        tier=request.tier,
        request=asked,
        attempt=first,
        status="queued",
        created_at=first.queued_at,
        updated_at=first.queued_at,
        status_at=first.queued_at,
    )


def _check_order(
    svc: Services, name: str, endpoint: str | None, order: Order, files: Sequence[InputFile]
) -> None:
    provider = svc.provider(name)
    delivered = input_delivery.rehearse(svc, name, files)
    filled = order.filled(delivered.values)
    if (size := len(msgspec.json.encode(filled))) > limits.REQUEST_BYTES:
        message = (
            f"Filled in, the request is {size} bytes; the limit is {limits.REQUEST_BYTES // limits.KB} KB."
        )
        raise Rejected("request_too_large", message, status=413)
    provider.check_settings()
    provider.check(endpoint, filled, delivered.attachments)
    if order.provider_key and not provider.description.submit.honours_key:
        message = (
            f"{name} honours no idempotency key, so `provider_idempotency_key` could not prevent a charge."
        )
        raise Rejected("invalid_request", message)
    if not provider.description.is_on_loopback:
        texts = (leaf for leaf in leaves(filled) if isinstance(leaf, str))
        if any(
            text.lower().startswith(("http://", "https://")) and guard.is_loopback(text) for text in texts
        ):
            message = (
                f"The request links to this machine, which {name} cannot reach. Use a public URL, or deploy."
            )
            raise Rejected("loopback_link", message)


def _check_preset(svc: Services, preset: Preset, values: dict[str, Value], sizes: Mapping[str, int]) -> None:
    files = inputs.placeholders(preset, values, sizes)
    endpoint = svc.provider(preset.provider).resolve_endpoint(preset.endpoint)
    _check_order(svc, preset.provider, endpoint, Order(preset.input, values), files)


def _check_steps(svc: Services, order: Order, sizes: Mapping[str, int]) -> None:
    for pinned in order.steps:
        values, awaited = chain_steps.known_values(order, pinned)
        values |= {name: "" if it.example is None else it.example for name, it in awaited.items()}
        own = {name: sizes.get(presets.whole_blank(it) or "", 0) for name, it in pinned.step.params.items()}
        with chain_steps.naming(pinned):
            _check_preset(svc, pinned.preset, values, own)


def _check_callback(svc: Services, order: Order) -> None:
    if order.callback_url is not None:
        try:
            guard.check_url(order.callback_url, allow_loopback=svc.calls_back_to_loopback)
        except guard.AddressRefused as error:
            raise Rejected("invalid_callback_url", f"`callback_url` is refused: {error}") from None
