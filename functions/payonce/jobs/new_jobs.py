"""Checks a request, and makes a job, a chain or a step of it. Whoever asks stores it.

What would stop it from being sent is refused before it is recorded, and so before it is paid for.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from payonce.core import limits, presets, summary
from payonce.core.errors import Rejected
from payonce.core.job import Attempt, Chain, ChainStep, InputFile, Job, Request, Unattended, digest, step_id
from payonce.core.presets import Preset, Value
from payonce.core.request import Fallback, JobRequest, Order, PinnedStep
from payonce.core.rules import status, unattended
from payonce.jobs import caps, chain_steps, input_delivery, inputs, like, pricing
from payonce.jobs.services import Services
from payonce.net import guard
from payonce.store import blobs, usage

_KEEP_UPLOADS_HOURS = 24  # where no preset says


class Name(NamedTuple):
    id: str
    owner: str
    key: str


def new_job(svc: Services, name: Name, written: JobRequest, inbox_file: InputFile | None) -> Job:
    svc.config.check_tier(written.tier)
    request, ready = like.resolve(svc, name.owner, written)
    preset = svc.config.preset(request.preset) if request.preset else None
    if preset and request.callback_url is None:
        request = replace(request, callback_url=preset.callback_url)
    ready = (inbox_file,) if inbox_file else ready
    if preset and preset.steps:
        job = _chain(svc, name, request, preset, ready)
    else:
        request.forbid("for a job that has no steps", "lineage")
        if preset:
            _check_can_start(svc, preset)
        else:
            svc.home.check_can_start(svc.provider(str(request.provider)).name)
        job = _paid_job(svc, name, request, preset, ready, svc.config.presets)
    return job.with_request(
        fingerprint=written.fingerprint(),
        content_fingerprint=inputs.content_fingerprint(svc, name.owner, written),
    )


def new_step(svc: Services, chain: Job, key: str, pinned: PinnedStep, work: chain_steps.Work) -> Job:
    """An ordinary job, of the preset as it was when the chain was made. The chain writes it."""
    request = JobRequest(
        preset=pinned.step.preset,
        params=work.params,
        max_polls=chain.request.max_polls or None,
        deadline_seconds=chain.request.deadline_seconds or None,
        tags=chain.tags,
        tier=chain.tier,
    )
    name = Name(step_id(chain.owner, key), chain.owner, key)
    job = _paid_job(svc, name, request, pinned.preset, work.files, pinned.fallbacks)
    # No request of a caller's has this fingerprint, so none has the same key at the provider either.
    return replace(job, made_for=chain.id).with_request(
        fingerprint=key, summary=work.summary, keep_inputs_hours=chain.request.keep_inputs_hours
    )


def check_params(svc: Services, owner: str, preset_name: str, params: Mapping[str, Any]) -> None:
    """Refuse what `create_job` would, short of caps and uploads, and write nothing."""
    preset = svc.config.preset(preset_name)
    values = presets.values(preset, params)
    if preset.steps:
        _check_steps(svc, chain_steps.order_for(svc.config, preset_name, values), {})
    else:
        _check_preset(svc, preset, values, {})
    for purchase in pricing.of_preset(svc.config, preset_name, params):
        caps.reserve(svc, owner, None, purchase, attempt=1)


def _paid_job(
    svc: Services,
    name: Name,
    request: JobRequest,
    preset: Preset | None,
    ready: Sequence[InputFile],
    others: Mapping[str, Preset],
) -> Job:
    """The preset's fallbacks are among `others`."""
    provider = svc.provider(preset.provider if preset else str(request.provider))
    configured = svc.config.provider(provider.name)
    endpoint = provider.resolve_endpoint(preset.endpoint if preset else request.endpoint)
    values = presets.values(preset, request.params or {}) if preset else None
    files = inputs.gather(svc, name.owner, request, preset, ready)
    order = Order(
        preset.input if preset else request.input,
        values,
        request.provider_idempotency_key,
        request.callback_url,
    )
    _check_order(svc, provider.name, endpoint, order, files)
    _check_callback(svc, order)
    policies = Unattended()
    # A caller's own key is known to this provider alone, and to one attempt.
    if preset and not order.provider_key:
        order = replace(
            order, fallbacks=_fallbacks(svc, presets.fallbacks(preset, others), values or {}, files)
        )
        policies = unattended.pinned(preset, has_fallback=bool(order.fallbacks))
    handle = provider.handle_for(request.provider_job_id, endpoint) if request.provider_job_id else None
    purchase = pricing.of_order(provider.name, endpoint, request.preset, order, (it.blank for it in files))
    reservation = None if handle else caps.reserve(svc, name.owner, request.tier, purchase, attempt=1)
    # Records are written before their job, and nothing would delete those of a job that a cap then refused.
    if reservation and (blobs.needs_record(order) or blobs.needs_record(request.metadata)):
        usage.check_room(svc.shards, usage.budgets(name.owner, svc.config.caps, request.tier), reservation)

    now = svc.clock.now()
    first = Attempt(
        provider=provider.name, endpoint=endpoint, unattended=policies, queued_at=now, reservation=reservation
    )
    job = _record(svc, name, request, preset, order, files, first).with_request(
        max_polls=request.max_polls or configured.polling.max_polls,
        deadline_seconds=request.deadline_seconds or configured.polling.deadline_seconds,
    )
    if handle:
        return status.take_over(job, now, handle)
    return status.line_up(job, now, needs_slot=configured.account.slots is not None)


def _fallbacks(
    svc: Services, line: Mapping[str, Preset], params: Mapping[str, Any], files: Sequence[InputFile]
) -> tuple[Fallback, ...]:
    """Those that could take this request. One that would refuse it is passed over."""
    found = []
    for name, other in line.items():
        with suppress(Rejected):
            values = presets.values(other, params)
            _check_preset(svc, other, values, {it.blank: it.bytes for it in files})
            found.append(Fallback(name, other, values))
    return tuple(found)


def _chain(svc: Services, name: Name, request: JobRequest, preset: Preset, ready: Sequence[InputFile]) -> Job:
    """All that can be known to stop a later step is refused here, before the first is paid for."""
    values = presets.values(preset, request.params or {})
    order = chain_steps.order_for(svc.config, str(request.preset), values, request.callback_url)
    for pinned in order.steps:
        _check_can_start(svc, pinned.preset)
    files = inputs.gather(svc, name.owner, request, preset, ready)
    _check_steps(svc, order, {it.blank: it.bytes for it in files})
    _check_callback(svc, order)
    prices = [
        caps.reserve(svc, name.owner, request.tier, it, attempt=1)
        for it in pricing.of_steps(svc.config, order)
    ]
    free = chain_steps.reusable(svc, name.owner, request, files)
    if to_pay := [it for position, it in enumerate(prices) if position not in free]:
        whole = replace(to_pay[0], micros=sum(it.micros for it in to_pay))
        budgets = usage.budgets(name.owner, svc.config.caps, request.tier)
        usage.check_room(svc.shards, budgets, whole, jobs=len(to_pay))

    now, lineage = svc.clock.now(), request.lineage or {}
    # With the time, since a key that has expired is another piece of work.
    own = digest(name.id, now)[:32]
    steps = tuple(
        ChainStep(it.step.name, it.step.preset, it.preset.provider, lineage.get(it.step.name, own))
        for it in order.steps
    )
    known = all(it.estimate_micros is not None for it in prices)
    job = _record(svc, name, request, preset, order, files, Attempt(provider=preset.provider, queued_at=now))
    chain = Chain(steps, sum(it.micros for it in prices) if known else None, advance_at=now)
    return status.move(replace(job, chain=chain), "running", now)


def _record(
    svc: Services,
    name: Name,
    request: JobRequest,
    preset: Preset | None,
    order: Order,
    files: tuple[InputFile, ...],
    first: Attempt,
) -> Job:
    asked = Request(
        fingerprint="",
        preset=request.preset,
        like=request.like,
        order=svc.blobs.put(name.id, "order", order),
        summary=summary.line(order, files) if blobs.needs_record(order) else None,
        has_input=order.input is not None or bool(order.steps),
        metadata=None if request.metadata is None else svc.blobs.put(name.id, "metadata", request.metadata),
        inputs=files,
        keep_inputs_hours=preset.keep_uploads_hours if preset else _KEEP_UPLOADS_HOURS if files else 0,
        has_callback=request.callback_url is not None,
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


def _check_can_start(svc: Services, preset: Preset) -> None:
    """A fallback's missing key is better found now than in the night that it is needed."""
    for it in (preset, *presets.fallbacks(preset, svc.config.presets).values()):
        svc.home.check_can_start(it.provider)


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
    if not guard.is_loopback(provider.description.base_url):
        texts = (leaf for leaf in presets.leaves(filled) if isinstance(leaf, str))
        if any(
            text.lower().startswith(("http://", "https://")) and guard.is_loopback(text) for text in texts
        ):
            message = (
                f"The request links to this machine, which {name} cannot reach. Use a public URL, or deploy."
            )
            raise Rejected("loopback_link", message)


def _check_preset(svc: Services, preset: Preset, values: dict[str, Value], sizes: Mapping[str, int]) -> None:
    """Before its files are there. `sizes` has those that are known, by blank."""
    takes = presets.all_params(preset)
    blanks = [it for it in takes if takes[it].type == "file" and it in (presets.FILE_URL, *values)]
    files = [InputFile(blank, key="", version="", bytes=sizes.get(blank, 0)) for blank in blanks]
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
