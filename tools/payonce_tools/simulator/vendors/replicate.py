"""Replicate's predictions API."""

import hashlib
from typing import Any

from payonce.net.transport import HttpReply
from payonce_tools.simulator import media, models
from payonce_tools.simulator.account import ProviderJob, Received
from payonce_tools.simulator.dialect import (
    FAILURE,
    REFUSALS,
    Dialect,
    Refusal,
    has_fields,
    json_reply,
    timestamp,
)

_STATUSES = {"queued": "starting", "running": "processing"}


class Replicate(Dialect):
    webhook_field = "webhook"
    signature = "standard"
    routes = (
        ("GET", "/v1/account", "account"),
        ("POST", "/v1/((models|deployments)/[^/]+/[^/]+/)?predictions", "submit"),
        ("GET", "/v1/search|/v1/models(/[^/]+/[^/]+(/versions/[^/]+)?)?", "catalog"),
        ("POST", "/v1/files", "upload"),
        ("GET", "/v1/predictions", "list"),
        ("GET", "/v1/predictions/(?P<id>[^/]+)", "poll"),
        ("POST", "/v1/predictions/(?P<id>[^/]+)/cancel", "cancel"),
    )

    def objection(self, request: Received) -> HttpReply | None:
        needed = ("input", "version") if request.path == "/v1/predictions" else ("input",)
        malformed = request.route == "submit" and not has_fields(request, *needed)
        return super().objection(request) or (self.refuse("input") if malformed else None)

    def new_id(self) -> str:
        return self.sim.new_uuid().hex[:26]

    def refuse(self, why: Refusal, job: ProviderJob | None = None) -> HttpReply:
        status, detail = REFUSALS[why]
        status = 422 if why == "input" else status
        wait = " Your rate limit resets in ~2s." if why == "busy" else ""
        return json_reply(status, {"status": status, "detail": detail + wait})

    def accepted(self, job: ProviderJob, replay: bool) -> HttpReply:
        return json_reply(201, {**self._prediction(job), "status": "starting", "output": None, "error": None})

    def poll(self, job: ProviderJob) -> HttpReply:
        return json_reply(200, self._prediction(job))

    def cancel(self, job: ProviderJob) -> HttpReply:
        if self.sim.cancelable:
            self.sim.books.end(job, self.sim.now(), "canceled")
        return self.poll(job)

    def listing(self, request: Received) -> HttpReply:
        since = request.query.get("created_after", "")
        recent = [job for job in self.sim.books.jobs.values() if timestamp(job.created_at) >= since]
        jobs, cursor = self.page(recent, request.query.get("cursor"))
        next_page = cursor and f"{self.sim.url}/v1/predictions?cursor={cursor}"
        return json_reply(
            200, {"previous": None, "next": next_page, "results": list(map(self._prediction, jobs))}
        )

    def catalog(self, request: Received) -> HttpReply:
        query = request.query.get("query", "")
        listed = {name: self._model(name) for name in models.matching(self.sim.models, query)}
        if request.path == "/v1/search":
            found = [{"model": model, "metadata": {"tags": []}} for model in listed.values()]
            return json_reply(200, {"query": query, "models": found, "collections": [], "pages": []})
        if request.path == "/v1/models":
            return json_reply(200, {"previous": None, "next": None, "results": list(listed.values())})
        name, _, version = request.path.removeprefix("/v1/models/").partition("/versions/")
        if name not in listed or version not in ("", listed[name]["latest_version"]["id"]):
            return self.refuse("not_found")
        return json_reply(200, listed[name]["latest_version"] if version else listed[name])

    def _model(self, name: str) -> dict[str, Any]:
        """Describes a model as Cog does, where a field with choices refers to a schema of its own."""
        model, (owner, own_name) = self.sim.models[name], name.split("/", 1)
        choices = {key: field for key, field in model.fields.items() if "enum" in field}
        fields = model.fields | {
            key: {"allOf": [{"$ref": f"#/components/schemas/{key}"}]}
            | ({"default": field["default"]} if "default" in field else {})
            for key, field in choices.items()
        }
        schemas = {key: {"type": field["type"], "enum": field["enum"]} for key, field in choices.items()}
        openapi = {
            "openapi": "3.0.2",
            "components": {"schemas": {"Input": model.input_schema(fields), **schemas}},
        }
        version = {
            "id": hashlib.sha256(name.encode()).hexdigest(),
            "created_at": timestamp(0),
            "cog_version": "0.16.0",
        }
        return {
            "url": f"{self.sim.url}/{name}",
            "owner": owner,
            "name": own_name,
            "description": model.summary,
            "visibility": "public",
            "run_count": 0,
            "is_official": model.official,
            "latest_version": {**version, "openapi_schema": openapi},
            **dict.fromkeys(("github_url", "paper_url", "license_url", "cover_image_url", "default_example")),
        }

    def upload(self, request: Received) -> HttpReply:
        if (file := dict(request.files).get("content")) is None:
            return self.refuse("input")
        url, upload = self.new_upload(self.sim.url + "/v1/files/{id}")
        upload.file, digest = file, file.measured()["input_sha256"]
        facts = {"name": file.name, "content_type": file.content_type, "size": len(file.data)}
        times = {"created_at": timestamp(self.sim.now()), "expires_at": timestamp(self.sim.now() + 86_400)}
        hashes = {"etag": digest, "checksums": {"sha256": digest}}
        return json_reply(
            201, {"id": upload.id, "urls": {"get": url}, "metadata": {}, **facts, **times, **hashes}
        )

    def webhook_body(self, job: ProviderJob) -> object:
        return self._prediction(job)

    def _output(self, job: ProviderJob) -> str:
        return media.of(job).data.decode() if job.media == "text" else media.link(self.sim, job)

    def _prediction(self, job: ProviderJob) -> dict[str, Any]:
        state, url = self.state(job), f"{self.sim.url}/v1/predictions/{job.id}"
        removed, percent = media.has_expired(self.sim, job), int(job.progress(self.sim.now()) * 100)
        return {
            "id": job.id,
            "model": "/".join(job.request.path.split("/")[3:5]) or "simulated/model",
            "version": job.request.json.get("version", "hidden"),
            "status": _STATUSES.get(state, state),
            "input": None if removed else job.request.json["input"],
            "output": self._output(job) if state == "succeeded" and not removed else None,
            "error": FAILURE if state == "failed" else None,
            "logs": "" if state == "queued" else f"  0%|   | 0/100\n{percent:3}%|## | {percent}/100\n",
            "data_removed": removed,
            "created_at": timestamp(job.created_at),
            "urls": {"get": url, "cancel": f"{url}/cancel"},
            **({"webhook": job.webhook_url} if job.webhook_url else {}),
        }
