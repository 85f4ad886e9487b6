"""The provider that `payonce doctor --end-to-end` runs its jobs at. It charges nothing, and has no address.

It answers inside the function that calls it, so nobody can reach it from outside. It does what a real
provider does with a job: it fetches the input's link, gives an id, and later gives a file. It stores
nothing, so the id says how the job ends.
"""

import base64
import hashlib
import json
import secrets
from collections.abc import Callable
from functools import partial

from payonce.core.job import STAND_IN
from payonce.core.presets import Param, Preset
from payonce.net.transport import HttpReply, HttpRequest, Transport
from payonce.providers.schema import Description, Poll, Submit

# These are the `error.code`s of the stand-in's failed jobs. The job's `provider_job_id` then says more.
LINK_UNREADABLE, KEY_UNREADABLE = "link_unreadable", "key_unreadable"
# This is a GIF of one pixel.
RESULT = bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b")

DESCRIPTION = Description(
    # This address is never called. A loopback address lets one machine send the stand-in a link.
    base_url="http://localhost",
    submit=Submit(path="/jobs", id="id"),
    poll=Poll(
        path="/jobs/{id}",
        state="status",
        running=(),
        succeeded=("done",),
        failed=(LINK_UNREADABLE, KEY_UNREADABLE),
        files="file",
        error_code="status",
        error_message="detail",
    ),
    webhooks=False,
)
PRESET = Preset(
    provider=STAND_IN,
    input={"link": "{{file_url}}", "providers": "{{providers}}"},
    # Submit must be able to read the API keys of these providers, whose names are separated by spaces.
    params={"providers": Param(type="string", default="", max_length=4000)},
    keep_uploads_hours=1,
)


def transport(network: Transport, has_key: Callable[[str], bool]) -> Transport:
    return partial(_answer, network, has_key)


def _answer(network: Transport, has_key: Callable[[str], bool], request: HttpRequest) -> HttpReply:
    if request.body:
        outcome = _outcome(network, has_key, **json.loads(request.body))
        answer = {"id": f"{outcome}.{secrets.token_hex(8)}"}
    else:
        status, detail, _ = request.url.rpartition("/")[2].split(".")
        file = f"data:image/gif;base64,{base64.b64encode(RESULT).decode()}" if status == "done" else None
        answer = {"status": status, "detail": detail} | ({"file": file} if file else {})
    return HttpReply(200, {"content-type": "application/json"}, json.dumps(answer).encode())


def _outcome(network: Transport, has_key: Callable[[str], bool], link: str, providers: str) -> str:
    if keyless := next((name for name in providers.split() if not has_key(name)), None):
        return f"{KEY_UNREADABLE}.{keyless}"
    fetched = network(HttpRequest("GET", link))
    if not isinstance(fetched, HttpReply):
        return f"{LINK_UNREADABLE}.no-response"
    if fetched.status != 200:
        return f"{LINK_UNREADABLE}.HTTP-{fetched.status}"
    return f"done.{hashlib.sha256(fetched.body).hexdigest()}"
