"""A person's word on which of the provider's jobs is this one's: looking first, linking, and undoing it."""

import json
from dataclasses import replace

import payonce_wire as wire
from payonce.core import redact
from payonce.core.errors import Rejected
from payonce.core.job import Job
from payonce.core.outcomes import Handle, Reading, Unreadable
from payonce.core.rules import due, people, upkeep
from payonce.jobs import executions, watch
from payonce.jobs.results import own_folder
from payonce.jobs.services import Services
from payonce.net.transport import Exchange, HttpReply, HttpRequest
from payonce.providers.replies import parse_json
from payonce.store import provider_ids
from payonce.store.blobs import results_prefix

_REPLY_CHARACTERS = 4000
_LINKS_SHOWN = 5


def preview(svc: Services, job: Job, provider_job_id: str) -> wire.Preview:
    bodies = []

    def listening(request: HttpRequest) -> Exchange:
        if isinstance(reply := svc.transport(request), HttpReply) and reply.status < 300:
            bodies.append(reply.body)
        return reply

    handle, seen = _read(replace(svc, transport=listening), job, provider_job_id)
    holder_id = provider_ids.holder(svc.table, job.provider, handle.id)
    holder = svc.jobs.get(holder_id) if holder_id else None
    reading = seen if isinstance(seen, Reading) else None
    links = [it.url for it in reading.files if not it.url.startswith("data:")] if reading else []
    return wire.Preview(
        handle.id,
        wire.Holder(holder.id, holder.owner, holder.key) if holder else None,
        any(it.provider_job_id == handle.id for it in job.reported_ids),
        reading.state if reading else None,
        seen.message if isinstance(seen, Unreadable) else None if reading else "The provider is busy.",
        tuple(links[:_LINKS_SHOWN]),
        _shown(svc, job, bodies),
    )


def link(svc: Services, job: Job, *, attempt: int, provider_job_id: str) -> Job:
    people.require_resolvable(job, svc.clock.now(), attempt)
    handle, _ = _read(svc, job, provider_job_id)
    return executions.start_soon(svc, svc.jobs.change(job, people.adopt, attempt=attempt, handle=handle))


def unlinked_prefix(job: Job) -> str:
    return results_prefix(f"unlinked/{job.id}")


def move_out(svc: Services, job: Job) -> Job:
    """Moves unlinked files aside. Links to them were handed out, and the provider may have no other copy."""
    results, now, own = svc.home.results, svc.clock.now(), own_folder(svc, job)
    for unlinked in (it for it, at in due.moves_due(job).items() if at <= now):
        folder = own + unlinked.subfolder
        target = f"{unlinked_prefix(job)}{svc.clock.date(unlinked.at):%Y%m%dT%H%M%S.%fZ}/"
        versions = [it for it in results.versions(folder) if "/" not in it.key.removeprefix(folder)]
        for key in sorted({it.key for it in versions}):
            if file := results.head(key):
                results.copy(key, file.version, target + key.removeprefix(folder), file.content_type)
                results.delete(it for it in versions if it.key == key)
        job = svc.jobs.change(job, upkeep.record_moved_out, unlinked=unlinked, began_at=now)
    return job


def _read(svc: Services, job: Job, provider_job_id: str) -> tuple[Handle, watch.Seen]:
    handle = svc.provider(job.provider).handle_for(provider_job_id, job.attempt.endpoint)
    seen = watch.read(svc, job.provider, handle)
    if isinstance(seen, Unreadable) and seen.kind == "not_found":
        message = f"{job.provider} knows no job with that id. If the job is very new, try again shortly."
        raise Rejected("provider_job_not_found", message, status=422)
    return handle, seen


def _shown(svc: Services, job: Job, bodies: list[bytes]) -> str | None:
    # The JSON is encoded again, so that no escape in the provider's text can hide a secret from the scrub.
    replies = [json.dumps(it, ensure_ascii=False) for it in map(parse_json, bodies) if it is not None]
    text = redact.scrub("\n".join(replies), *svc.credentials(job.provider).secrets)
    return text[:_REPLY_CHARACTERS].encode(errors="replace").decode() or None
