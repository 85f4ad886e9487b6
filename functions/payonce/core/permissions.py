"""Who may do and see what. The API decides by these tables alone, and the manual is made from them.

They say what a role may do with the jobs that it can reach. `owners.may_read` says which jobs those are.
"""

from typing import Any, Literal

from msgspec import UNSET, Struct
from msgspec.structs import replace

import payonce_wire as wire

Role = wire.Role
Roles = tuple[Role, ...]

ADMINS: Roles = ("admin",)
KEYS: Roles = (*ADMINS, "server")
OWNERS: Roles = (*KEYS, "end_user")
READERS: Roles = (*OWNERS, "job_reader")
OPEN = None  # A route with this in place of roles needs no key or token.

ROUTES: dict[str, Roles | None] = {
    "POST /v1/jobs": OWNERS,
    "GET /v1/jobs": OWNERS,
    "POST /v1/jobs/lookup": OWNERS,
    "GET /v1/attention": OWNERS,
    "GET /v1/jobs/{id}": READERS,
    "GET /v1/jobs/{id}/files/{name}": READERS,
    "GET /v1/jobs/{id}/inputs/{name}": KEYS,
    "POST /v1/jobs/{id}/resume": OWNERS,
    "POST /v1/jobs/{id}/retry": OWNERS,
    "POST /v1/jobs/{id}/pick": OWNERS,
    "POST /v1/jobs/{id}/cancel": OWNERS,
    "POST /v1/jobs/{id}/resolve": ADMINS,
    "DELETE /v1/jobs/{id}": OWNERS,
    "POST /v1/uploads": OWNERS,
    "GET /v1/presets": OWNERS,
    "POST /v1/presets/{name}/check": KEYS,
    "GET /v1/presets/{name}/model": KEYS,
    "POST /v1/estimates": OWNERS,
    "POST /v1/plans": OWNERS,
    "GET /v1/batches": KEYS,
    "GET /v1/batches/{id}": KEYS,
    "POST /v1/batches/{id}": KEYS,
    "GET /v1/sheets/{id}": KEYS,
    "GET /v1/sheets/{id}/progress": KEYS,
    "POST /v1/jobs/withdraw": KEYS,
    "GET /v1/caps": OWNERS,
    "GET /v1/spend": KEYS,
    "GET /v1/usage": KEYS,
    "GET /v1/providers": KEYS,
    "GET /v1/providers/{name}/models": KEYS,
    "GET /v1/providers/{name}/model": KEYS,
    "POST /v1/providers/{name}/check": ADMINS,
    "POST /v1/providers/{name}/continue": ADMINS,
    "GET /v1/me": READERS,
    "POST /v1/tokens": KEYS,
    "POST /v1/users/erase": KEYS,
    "GET /v1/callback-secret": KEYS,
    "POST /v1/keys": ADMINS,
    "GET /v1/keys": ADMINS,
    "DELETE /v1/keys/{key_id}": ADMINS,
    "POST /v1/hooks/{id}/{token}": OPEN,
    "GET /v1/openapi.json": OPEN,
    "GET /v1/payonce.js": OPEN,
    "GET /assets/{name}": OPEN,
    "GET /": OPEN,
}

Right = Literal[
    "reach_every_owner",
    "see_why_providers_refused",
    "act_for_visitors",
    "run_private_presets",
    "ask_providers_for_quotes",
    "see_dollar_caps",
    "see_what_servers_wrote",
]
# The manual shows each right's comment.
RIGHTS: dict[Right, Roles] = {
    # Read and act on every owner's jobs and spend, and see the deployment's caps.
    "reach_every_owner": ADMINS,
    # See the provider's own words for a pause, which were a response to someone else's job.
    "see_why_providers_refused": ADMINS,
    # Name a `visitor`.
    "act_for_visitors": KEYS,
    # List, run, retry and pick for presets that are not `public`.
    "run_private_presets": KEYS,
    # Have a preview ask the provider for a price or a schema, which uses up your rate limit there.
    "ask_providers_for_quotes": KEYS,
    # See how much of a cap in dollars is used.
    "see_dollar_caps": KEYS,
    # See and search a server's `metadata`, `tags` and `file_names`, a step's `params`, and a raw `summary`.
    "see_what_servers_wrote": KEYS,
}


def _fields(*groups: tuple[Roles, str]) -> dict[str, Roles]:
    return {name: roles for roles, names in groups for name in names.split()}


# This says who may set each field of a job's request.
REQUEST_FIELDS = _fields(
    (OWNERS, "preset params upload_id like metadata tags if_outdated file_names"),
    (KEYS, "provider endpoint input files lineage max_polls deadline_seconds callback_url visitor tier"),
    (KEYS, "batch download_name pick_step"),
    (ADMINS, "provider_job_id provider_idempotency_key"),
)

_JOB = _fields(
    (READERS, "id key owner visitor tier preset provider created_at updated_at erased"),
    (READERS, "status terminal needs_attention error timeline attempt attempts"),
    (READERS, "next_poll_after_seconds eta_seconds waiting_for resubmit_at progress polls provider_status"),
    (READERS, "request summary metadata tags output files steps is_step step_of"),
    (READERS, "submission provider_job_id second_charges reported_ids unlinked_ids"),
    (READERS, "can_link can_unlink can_accept can_cancel cancel_requested"),
    (READERS, "file_names"),
    (KEYS, "download_name columns"),
    (KEYS, "blocker endpoint fallback cost_usd estimate_usd total_cost_usd spend"),
)

# This says who sees each field of each type that a reply to a token can hold. An API key sees every field,
# and a token sees none that is not listed here.
REPLY_FIELDS: dict[str, dict[str, Roles]] = {
    "Job": _JOB,
    "StartedJob": _JOB | _fields((READERS, "outdated")),
    "CanceledJob": _JOB | _fields((READERS, "cancel cancel_reason cancel_needs_force")),
    "ErasedJob": _JOB | _fields((READERS, "uploads_in_use steps_in_use")),
    # A provider's message may quote a preset's input.
    "JobError": _fields((READERS, "code"), (KEYS, "message")),
    "Request": _fields((READERS, "preset params like files"), (KEYS, "provider endpoint input")),
    "InputFile": _fields((READERS, "name bytes kept key source sha256")),
    "ResultFile": _fields((READERS, "name bucket key content_type bytes sha256 url doubt")),
    "Attempt": _fields(
        (READERS, "attempt status provider provider_job_id error ended_at"), (KEYS, "cost_usd estimate_usd")
    ),
    "Step": _fields(
        (READERS, "name job_id status preset provider reused lineage take picked"), (OWNERS, "files")
    ),
    "Pick": _fields((READERS, "take_id replaces to_pay chains fingerprint")),
    "Submission": _fields((READERS, "sent_at"), (KEYS, "idempotency_key")),
    "Moment": _fields((READERS, "at status code")),
    "SecondCharge": _fields((READERS, "attempt provider_job_id")),
    "ReportedId": _fields((READERS, "attempt provider_job_id source")),
    "JobPage": _fields((READERS, "jobs next_cursor")),
    "Attention": _fields((READERS, "count more")),
    "UploadForm": _fields((READERS, "upload_id uploaded url fields max_bytes expires_in_seconds")),
    "Presets": _fields((READERS, "presets upload_max_bytes upload_content_types")),
    "Preset": _fields(
        (READERS, "name title provider public takes_file params revision steps"), (KEYS, "estimate_usd")
    ),
    "PresetStep": _fields((READERS, "name preset provider revision depends_on takes")),
    "Param": _fields((READERS, "type default optional label choices min max max_length")),
    "EstimateList": _fields((READERS, "estimates")),
    "PlanList": _fields((READERS, "plans"), (KEYS, "room")),
    "Plan": _fields(
        (READERS, "state job_id job_key content_key outdated kept must_choose to_pay to_pay_again"),
        (READERS, "waits_for needs_pick recorded dropped lineage refusal"),
        (KEYS, "changes holds batches"),
    ),
    "Bill": _fields((READERS, "price jobs reserves after_pick"), (KEYS, "pick_step steps")),
    "Amount": _fields((READERS, "jobs"), (KEYS, "usd")),
    "Refusal": _fields((READERS, "code message")),
    "Estimate": _fields((READERS, "reused_steps"), (KEYS, "estimate_usd most_usd source as_of")),
    "CapList": _fields((READERS, "caps")),
    "MonthlyCap": _fields((READERS, "owner name limit used near")),
    "Identity": _fields((READERS, "role owner")),
}
# A hidden field is null or an empty list, unless programs rely on its being text.
_TEXT_IF_HIDDEN = {
    ("JobError", "message"): "Something went wrong. Whoever runs this app can see the details."
}
_NOT_SET_UP = "The service is not set up to run this yet. Your request was not the cause."
# An app shows these refusals to its users, who can neither edit payonce.toml nor call the API.
_FOR_TOKENS = {
    "missing_upload": "This needs a file. Choose one, and try again.",
    "unused_upload": "This takes no file.",
    "no_estimate": _NOT_SET_UP,
    "no_provider_key": _NOT_SET_UP,
    "unknown_provider": _NOT_SET_UP,
    "unknown_tier": _NOT_SET_UP,
}


def worded_for_token(code: str, message: str) -> str:
    return _FOR_TOKENS.get(code, message)


def visible(reply: Any, role: Role) -> Any:
    """Returns the reply with each field that this role may not see blanked, at any depth."""
    if role in KEYS:
        return reply
    if isinstance(reply, list | tuple):
        return type(reply)(visible(item, role) for item in reply)
    if isinstance(reply, dict):
        return {name: visible(item, role) for name, item in reply.items()}
    if not isinstance(reply, Struct):
        return reply
    if isinstance(reply, wire.Refusal):
        reply = replace(reply, message=worded_for_token(reply.code, reply.message))
    kind = type(reply).__name__
    allowed = REPLY_FIELDS.get(kind, {})
    shown = {
        name: visible(value, role) if role in allowed.get(name, ()) else _blank(kind, name, value)
        for name in reply.__struct_fields__
        if (value := getattr(reply, name)) is not UNSET
    }
    return replace(reply, **shown)


def _blank(kind: str, name: str, value: object) -> object:
    return () if isinstance(value, list | tuple) else _TEXT_IF_HIDDEN.get((kind, name))
