"""What each tool does. These block, and know nothing of the protocol."""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import PurePath
from typing import Any

import msgspec

from payonce.core.presets import FILE_URL
from payonce.core.request import RESULT_PREFIX
from payonce_client import Client, Job, JobRequest, PayonceError, Preset, SubmittedJob
from payonce_tools.agents.budget import NAME_TAG, AgentBudget
from payonce_tools.agents.shared_folder import SharedFolder
from payonce_wire.media_types import shown_name

_OUTPUT_CHARACTERS = 20_000
_FILES_SHOWN = 50
_OUTDATED = (
    "The preset was edited after this job was made. A new `take` uses it as it is now, and is paid for."
)
_NEXT = {
    "failed": "Calling again gives this same failure. Change the request, or pay for a new `take`.",
    "canceled": "Calling again gives this same job. A new `take` is paid for.",
    "unconfirmed": "The provider may have charged for it. Tell the user, who can run `payonce resolve`.",
    "succeeded": "Its result is no longer stored. Tell the user, who can try `payonce resume`.",
    "gave_up": "It is paid for, and no longer polled. Tell the user, who can run `payonce resume`.",
}
_PICK = (
    "A person must choose among `takes`, with `payonce pick JOB_ID`, which pays for the later steps. "
    "Show them the takes, and call `wait` once they have picked."
)
_BLOCKED = (
    "Tell the user, who must fix what `waiting` says. The job is kept, and is paid for once it can be sent, "
    "so start no new `take`. Call `wait` after the fix."
)


class Tools:
    def __init__(
        self,
        client: Client,
        name: str,
        budget: AgentBudget,
        folder: SharedFolder | None,
        only: Collection[str],
    ) -> None:
        self._client, self._name, self._budget, self._only = client, name, budget, only
        self.folder = folder

    def presets(self) -> list[Preset]:
        return [it for it in self._client.presets().presets if not self._only or it.name in self._only]

    def start(
        self, preset: Preset, params: Mapping[str, Any], file: str | None, take: str | None
    ) -> SubmittedJob:
        client = self._client
        # An agent that repeats a call may spell out a default, or write 5 as 5.0.
        defaults = {name: it.default for name, it in preset.params.items() if it.default is not None}
        filled = {
            name: self._file(str(value)) if preset.params[name].type == "file" else _plain(value)
            for name, value in {**defaults, **params}.items()
        }
        request: JobRequest = {"preset": preset.name, "params": filled}
        if file is not None:
            request["upload_id"] = self._file(file)
        paths = {name: str(it) for name, it in params.items() if preset.params[name].type == "file"}
        paths |= {} if file is None else {FILE_URL: file}
        uploads = {name: path for name, path in paths.items() if not path.startswith(RESULT_PREFIX)}
        if uploads:
            request["file_names"] = {name: shown_name(PurePath(path).name) for name, path in uploads.items()}
        revisions = [preset.revision, *(step.revision for step in preset.steps)]
        identity = json.dumps([client.key_for(**request), revisions, take])
        key = f"mcp-{hashlib.sha256(identity.encode()).hexdigest()[:40]}"

        def submit(more_tags: dict[str, str]) -> SubmittedJob:
            tags = {NAME_TAG: self._name, **({"take": take} if take else {}), **more_tags}
            tagged: JobRequest = {**request, "tags": tags}
            return client.submit(key=key, **tagged)

        return self._budget.spend(key, client.plan(key=key, **request), submit)

    def price(self, preset: str, params: Mapping[str, Any] | None = None) -> dict[str, Any]:
        declared = next((it.params for it in self.presets() if it.name == preset), {})
        files = {name for name, it in declared.items() if it.type == "file"}
        values = {name: _plain(it) for name, it in (params or {}).items() if name not in files}
        (price,) = self._client.estimates([{"preset": preset, "params": values}])
        return {
            "estimate_usd": price.estimate_usd,
            "most_usd": price.most_usd,
            "budget": self._budget.state(),
        }

    def find(self, words: str | None = None, limit: int = 10, **filters: Any) -> dict[str, Any]:
        page = self._client.page(q=words, limit=int(limit), **filters)
        jobs = [_brief(it) | {"summary": it.summary, "created_at": it.created_at} for it in page.jobs]
        return {"jobs": jobs, "next_cursor": page.next_cursor}

    def fetch(self, job_id: str, to: str | None = None) -> dict[str, Any]:
        assert self.folder
        job = self._client.get(job_id)
        paths = self._client.download(job, self.folder.place_for(job, to))
        return {"job_id": job.id, "paths": [str(it) for it in paths]}

    def _file(self, given: str) -> str:
        """Returns a request's name for a file: `job:ID` as it is, or the id of the upload of a shared file.

        The upload comes before the key is made. It is free, and the key then names the bytes that were sent.
        """
        if given.startswith(RESULT_PREFIX):
            return given
        if self.folder is None:
            message = "This server has no --folder, so it reads no files. Give job:<id>, or ask the user."
            raise PayonceError("no_folder", message)
        with self.folder.reading(given) as file:
            return self._client.upload(file)


def shown(job: Job) -> dict[str, Any]:
    """Describes a job for an agent. Signed links are left out, since they would end up in transcripts."""
    view = _brief(job) | {"cost_usd": job.total_cost_usd, "estimate_usd": job.estimate_usd}
    if job.blocker:
        view["waiting"] = str(job.blocker)
    if job.blocked:
        return view | {"next": _BLOCKED}
    if job.takes:
        takes = [{"step": it.name, "take": it.take, "job_id": it.job_id} for it in job.takes]
        return view | {"waiting_for": job.waiting_for, "takes": takes, "next": _PICK}
    if job.active:
        return view | {"progress": job.progress, "eta_seconds": job.eta_seconds, "next": "Call `wait`."}
    if job.erased:
        return view | {"next": "Its result was erased. A new `take` is paid for."}
    if job.status != "succeeded" or job.error:
        return view | {"error": msgspec.to_builtins(job.error), "next": _NEXT.get(job.status)}
    files = [
        {"file": str(job.file(file.name)), "content_type": file.content_type, "bytes": file.bytes}
        | ({"doubt": file.doubt} if file.doubt else {})
        for file in job.files[:_FILES_SHOWN]
    ]
    view |= {"files": files, "file_count": len(job.files)}
    if len(text := json.dumps(job.output, ensure_ascii=False)) > _OUTPUT_CHARACTERS:
        return view | {"output_start": text[:_OUTPUT_CHARACTERS], "output_characters": len(text)}
    return view | {"output": job.output}


def as_started(job: SubmittedJob) -> dict[str, Any]:
    return {"created": job.created} | ({"outdated": True, "note": _OUTDATED} if job.outdated else {})


def _brief(job: Job) -> dict[str, Any]:
    return {"job_id": job.id, "status": job.status, "preset": job.preset, "take": job.tags.get("take")}


def _plain(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
