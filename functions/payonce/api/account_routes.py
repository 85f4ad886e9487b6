"""What there is to run, and how busy it is."""

from typing import Annotated, Any

from msgspec import Meta, Struct

import payonce_wire as wire
from payonce.api.routing import Call, Routes
from payonce.config.model import Config
from payonce.core import chains, money, presets
from payonce.core.errors import Rejected
from payonce.core.presets import Preset
from payonce.jobs import models, new_jobs, pausing, pricing, provider_view, resolve

ROUTES = Routes()


class CheckRequest(Struct, forbid_unknown_fields=True):
    """The `params` of each job that you mean to create."""

    params: Annotated[list[dict[str, Any]], Meta(max_length=500)]


class ParamsRefusal(Struct):
    index: int
    code: str
    message: str


class CheckResult(Struct):
    refusals: list[ParamsRefusal]


@ROUTES.add("GET /v1/presets", {200: wire.Presets})
def list_presets(call: Call) -> wire.Presets:
    """List the presets that you may run."""
    config = call.svc.config
    views = tuple(
        wire.Preset(
            name,
            preset.title,
            preset.provider,
            preset.public,
            presets.takes_file(preset),
            dict(preset.params),
            None if (fixed := pricing.fixed_price(call.svc, name)) is None else money.to_usd(fixed.micros),
            preset.revision,
            _steps(config, preset),
        )
        for name, preset in config.presets.items()
        if preset.public or call.caller.may("run_private_presets")
    )
    return wire.Presets(views, config.uploads.max_bytes, config.uploads.content_types)


@ROUTES.add("POST /v1/presets/{name}/check", {200: CheckResult}, body=CheckRequest)
def check_preset(call: Call) -> CheckResult:
    """Check up to 500 sets of `params`, though not against caps or uploads. Nothing is created."""
    call.svc.config.preset(call.path["name"])
    svc, refusals = models.visit(call.svc, asks=False), []
    for index, params in enumerate(call.body.params):
        try:
            new_jobs.check(svc, resolve.with_any_file(svc, call.caller.owner, call.path["name"], params))
        except Rejected as error:
            refusals.append(ParamsRefusal(index, error.code, error.message))
    return CheckResult(refusals)


@ROUTES.add("GET /v1/providers", {200: wire.ProviderList})
def list_providers(call: Call) -> wire.ProviderList:
    """List the providers, with their slots in use, their queues, and why those wait.

    `refusing` is set if a provider turned down the last few jobs for a reason that does not pause it.
    """
    svc, is_admin = call.svc, call.caller.may("see_why_providers_refused")
    refused = provider_view.refused_for_now(svc)
    return wire.ProviderList(
        tuple(
            provider_view.view(svc, name, refused[name], for_admin=is_admin) for name in svc.config.providers
        )
    )


@ROUTES.add("POST /v1/providers/{name}/continue", {200: wire.Provider})
def continue_provider(call: Call) -> wire.Provider:
    """End a provider's pause, so that its waiting jobs are sent."""
    svc, name = call.svc, call.provider_name
    pausing.end_all(svc, name)
    return provider_view.view(svc, name, provider_view.refused_for_now(svc)[name], for_admin=True)


def _steps(config: Config, chain: Preset) -> tuple[wire.PresetStep, ...]:
    used = chains.params_used(chain.steps)
    own = ((step, config.preset(step.preset)) for step in chain.steps)
    return tuple(
        wire.PresetStep(
            step.name, step.preset, preset.provider, preset.revision, tuple(used[step.name]), step.takes
        )
        for step, preset in own
    )
