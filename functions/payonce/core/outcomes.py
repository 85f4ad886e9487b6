"""What the engine says about a provider's replies. The rest of payonce knows providers only by these."""

from typing import Any, Literal

from msgspec import Struct

import payonce_wire as wire

Content = bytes  # RemoteFile has a field named `bytes`, which hides the type there.
RefusalKind = Literal["busy", "input", "funds", "auth", "quota", "other"]
ProviderState = wire.ProviderState


class Credentials(Struct, frozen=True):
    api_key: str
    webhook_secret: str | None = None

    def __repr__(self) -> str:
        return "Credentials(...)"

    @property
    def secrets(self) -> tuple[str, str | None]:
        """Gives the values that must be scrubbed from whatever a provider sends back."""
        return self.api_key.strip(), self.webhook_secret


class Handle(Struct, frozen=True, omit_defaults=True):
    """All that later calls need to name a job at its provider. Stored with the job."""

    id: str
    endpoint: str | None = None
    kept: dict[str, str] = {}  # These values from the provider's replies are needed by later calls.
    reply: str | None = None  # If the provider answered at once, its reply is stored under this key.


class Attachment(Struct, frozen=True):
    """A file that travels inside a submit. It names the stored file, and holds none of its bytes."""

    marker: str  # This unguessable text stands in the input where the file goes.
    name: str
    content_type: str
    key: str
    version: str


class Prepared(Struct, frozen=True, omit_defaults=True):
    """A submit, ready to send and without credentials. Stored, so that a resend has the same bytes."""

    url: str
    body: str
    key: str
    keyed: bool = False  # The provider honours `key`.
    webhook_url: str | None = None  # It is set only if our own URL was put in the request.
    attachments: tuple[Attachment, ...] = ()
    multipart: bool = False  # The fields of `body` are sent as a form.
    key_field: str | None = None  # If the key travels in `body`, it is in this field.
    bare_base64: bool = False  # A file inside JSON is plain base64, and not a `data:` URI.

    @property
    def bears_key(self) -> bool:
        return self.keyed or self.key_field is not None


class Accepted(Struct, frozen=True):
    """The provider has the job: a new one, a replay, or the one that a key conflict names."""

    handle: Handle
    provider_status: str | None = None
    hint: object = None  # This is the provider's advice on when to poll, as it was written.


class Refused(Struct, frozen=True):
    """The request surely made no job. The kind `busy`, which covers "never connected", clears by itself."""

    kind: RefusalKind
    code: str
    message: str
    hint: object = None
    # If true, the vendor has not said that such a refusal is unpaid, so it never justifies a fallback.
    second_hand: bool = False


class Unknown(Struct, frozen=True):
    """The provider may or may not have made a job."""

    message: str
    hint: object = None


class RemoteFile(Struct, frozen=True, omit_defaults=True):
    """A result file, and what the provider stated of it."""

    url: str  # It is empty if the file came inside the reply.
    content_type: str | None = None
    bytes: int | None = None
    sha256: str | None = None
    name: str | None = None
    family: str | None = None  # This is "image", "video" or "audio".
    # An inline file is held here as the provider wrote it, and is never stored in that form.
    data: str | None = None
    key: str | None = None  # The decoded file was put under this key.
    # A reply that is itself the file is held here until it is put under `key`.
    content: Content | None = None


class Reading(Struct, frozen=True):
    """One read of a job at its provider. `expired` means that it finished and its result is gone."""

    state: ProviderState
    provider_status: str | None = None
    progress: float | None = None
    hint: object = None
    output: Any = None
    files: tuple[RemoteFile, ...] = ()
    error_code: str | None = None
    error_message: str | None = None
    cost_usd: str | None = None
    cost_pending: bool = False  # The provider will state the cost on a later read.
    usage: dict[str, float] | None = None  # These are the counts that were billed, such as input tokens.
    kept: dict[str, str] = {}


class SlowDown(Struct, frozen=True):
    hint: object = None


class Unreadable(Struct, frozen=True):
    """A read that told us nothing. Only a `transient` one is worth repeating at once."""

    kind: Literal["transient", "auth", "not_found", "unknown_status", "no_result", "other"]
    message: str
    provider_status: str | None = None
    hint: object = None
    cost_usd: str | None = None  # A reply that is otherwise of no use may still state a cost.
    unanswered: bool = False  # No reply came at all.


class CancelReply(Struct, frozen=True):
    outcome: Literal["confirmed", "requested", "refused"]
    reason: str | None = None
    send_again: bool = False  # The cancel may not have arrived.
    needs_force: bool = False  # The cancel was not sent, since it could erase a result.
