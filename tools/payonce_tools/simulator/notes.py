"""A vendor's own replies, for a provider that is otherwise simulated from its description."""

import json
from typing import Literal

from msgspec import Struct

from payonce.net.transport import HttpReply
from payonce.providers import routes
from payonce_tools.simulator.account import Kind, State
from payonce_tools.simulator.dialect import Refusal

Occasion = State | Literal["accepted", "cancel", "erase"]


class Notes(Struct, frozen=True, forbid_unknown_fields=True):
    """What a vendor's documentation says and its description does not: `vendors/<name>.toml`.

    A reply is a status and JSON, and takes the place of the one that the description would give. Its text
    may hold {id}, {key}, {message}, {percent}, {cost}, {url}, {base64}, {content_type}, {text} and
    {base_url}. `cancel` answers a cancel, and `erase` one that deleted a finished job.
    """

    id: str = "{uuid}"  # A job's id ends in {uuid}, and may hold the submit's {path}.
    media: Kind = "image"  # This kind is made when the request names none.
    cancels_only_queued: bool = False
    background_field: str | None = None  # A request sets this field if it will not wait for the result.
    refusals: dict[Refusal, tuple[int, str]] = {}
    replies: dict[Occasion, tuple[int, str]] = {}


def filled_reply(reply: tuple[int, str], values: dict[str, str]) -> HttpReply:
    status, template = reply
    text = routes.PLACEHOLDER.sub(lambda it: json.dumps(values[it[1]])[1:-1], template)
    return HttpReply(status, {"content-type": "application/json"}, text.encode())
