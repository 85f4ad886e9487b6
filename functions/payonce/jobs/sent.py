"""What a stored job was first asked to send, and what a request would send, for comparing the two."""

from collections.abc import Sequence

from payonce.config.model import Config
from payonce.core import chains, presets, takes
from payonce.core.job import InputFile, Job
from payonce.core.presets import Preset, Value
from payonce.core.request import Order, Resolved
from payonce.core.sends import Send
from payonce.jobs import inputs
from payonce.jobs.services import Services
from payonce.providers.schema import Builtin


def of_request(config: Config, wanted: Resolved) -> list[Send]:
    """Gives what the request would send: one Send for a job, and one for each step of a chain."""
    if wanted.order.steps:
        return _of_steps(config, wanted.owner, wanted.order, wanted.files, {})
    return [_send(config, wanted.owner, wanted.provider, wanted.endpoint, wanted.order, wanted.files)]


def of_job(svc: Services, job: Job, order: Order, steps: Sequence[Job | None] = ()) -> list[Send]:
    """Gives what the job was first asked to send, whatever fallback it took later.

    A step that a chain reused counts as it was really sent.
    """
    if not job.chain:
        return [_send(svc.config, job.owner, *_first_place(job), order, job.request.inputs)]
    reached = {
        position: (*_first_place(step), svc.blobs.order_of(step))
        for position, step in enumerate(steps)
        if step and step.request.order
    }
    return _of_steps(svc.config, job.owner, order, job.request.inputs, reached)


def of_preset(
    config: Config, owner: str, preset: Preset, values: dict[str, Value], files: Sequence[InputFile]
) -> Send:
    return _send(config, owner, *_place(config, preset), order_of(preset, values), files)


def order_of(preset: Preset, values: dict[str, Value]) -> Order:
    return Order(preset.input, values, names_endpoint=preset.endpoint is not None)


def _of_steps(
    config: Config,
    owner: str,
    order: Order,
    files: Sequence[InputFile],
    reached: dict[int, tuple[str, str | None, Order]],
) -> list[Send]:
    # A step's last take stands for them all, since they differ only in {{take}}.
    named = {group[-1]: order.steps[group[-1]] for group in takes.groups(order.steps)}
    places = {pinned.name: place for place, pinned in enumerate(named.values(), 1)}
    given = (order.values or {}) | _identities(owner, files)
    sends = []
    for position, pinned in named.items():
        earlier = {
            blank: f"{{{{step {places[reference.step]}{blank.removeprefix(reference.step)}}}}}"
            for blank, reference in chains.references(pinned.step).items()
        }
        values = presets.values(pinned.preset, {}, partial=True)
        values |= chains.step_params(pinned.step, pinned.preset, given | earlier)
        planned = (*_place(config, pinned.preset), order_of(pinned.preset, values))
        provider, endpoint, own = reached.get(position, planned)
        own = Order(own.input, values, names_endpoint=own.names_endpoint or planned[2].names_endpoint)
        send = _send(config, owner, provider, endpoint, own, ())
        sends.append(send._replace(step=pinned.name, takes=pinned.step.takes))
    return sends


def _send(
    config: Config, owner: str, provider: str, endpoint: str | None, order: Order, files: Sequence[InputFile]
) -> Send:
    configured = config.providers.get(provider)
    is_users_own = configured is not None and not isinstance(configured.description, Builtin)
    filled = order.filled(_identities(owner, files))
    return Send(None, provider, endpoint, order.names_endpoint or is_users_own, filled)


def _identities(owner: str, files: Sequence[InputFile]) -> dict[str, str]:
    return {file.blank: f"file {inputs.identity(owner, file).rpartition('/')[2]}" for file in files}


def _place(config: Config, preset: Preset) -> tuple[str, str | None]:
    configured = config.providers.get(preset.provider)
    default = configured.description.default_endpoint if configured else None
    return preset.provider, preset.endpoint or default


def _first_place(job: Job) -> tuple[str, str | None]:
    first = job.attempt_numbered(1)
    return first.provider or job.provider, first.endpoint
