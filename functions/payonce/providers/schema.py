"""The shape of a provider's description. docs/reference/descriptions.md explains every key."""

from decimal import Decimal
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

from payonce.core.outcomes import ProviderState
from payonce.net.guard import is_loopback

# This annotation lets the checks find every expression without a second list of keys.
Expression = Annotated[str, Meta(description="expression")]
Statuses = tuple[str | int | bool, ...]
EndState = Literal["succeeded", "failed", "canceled"]
FileRoute = Literal["link", "upload", "inline", "multipart"]


class DescriptionTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Auth(DescriptionTable, frozen=True, kw_only=True):
    header: str = "Authorization"
    # The default is "Bearer " in an Authorization header, and nothing in any other.
    prefix: str | None = None


class OAuth(DescriptionTable, frozen=True, kw_only=True):
    """The stored key is exchanged for a token, which is sent to the API in its place as `auth` says."""

    grant: Literal["client_credentials", "google_service_account"]
    scope: str | None = None
    # These are for client credentials, since a service account's key file states its own.
    base_url: str | None = None
    path: str | None = None
    audience: str | None = None
    secret_in: Literal["header", "body"] = "header"


class FailureRule(DescriptionTable, frozen=True, kw_only=True):
    """An answer that is no success, although the provider reports no error."""

    when: Expression
    code: str
    message: str
    reason: Expression | None = None  # This finds the provider's own word, which is added to the message.


class AnswerKeys(DescriptionTable, frozen=True, kw_only=True):
    """How to read a reply that is itself the result. An endpoint's own replace all of these in [submit]."""

    output: Expression | None = None
    files: Expression | None = None
    text: Expression | None = None
    is_file: bool = False
    file_type: Expression | None = None
    failed_when: Expression | None = None
    failures: tuple[FailureRule, ...] = ()
    usage: Expression | None = None
    json_schema: Expression | None = None  # This is evaluated on a preset's input.


class Endpoint(DescriptionTable, frozen=True, kw_only=True):
    """A family of endpoints. The pattern's named groups become placeholders."""

    pattern: str
    example: str
    path: str | None = None
    body: Expression | None = None
    multipart: bool | None = None
    answer: AnswerKeys | None = None


class Undeliverable(DescriptionTable, frozen=True, kw_only=True):
    """Requests that the provider would charge for, and whose result we could not then fetch."""

    when: Expression
    reason: str


class ApiCall(DescriptionTable, frozen=True, kw_only=True):
    path: str
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    body: Expression | None = None
    root: Expression | None = None
    error_code: Expression | None = None
    error_message: Expression | None = None


class Submit(ApiCall, frozen=True, kw_only=True):
    method: Literal["POST", "PUT"] = "POST"
    multipart: bool = False
    path_fields: dict[str, str] = {}  # These fields of the input go in the path. Each has its default, or "".
    headers: dict[str, str] = {}
    id: Expression | None = None  # This is required unless the API answers at once.
    keep: dict[str, Expression] = {}
    poll_url: Expression | None = None
    cost: Expression | None = None
    state: Expression | None = None
    hint: Expression | None = None
    idempotency_header: str | None = None
    idempotency_field: str | None = None
    reference_field: str | None = None  # This carries our key only so that [lookup] can find the job.
    conflict: Expression = "http_status() == `409`"
    conflict_id: Expression | None = None
    no_funds: Expression | None = None
    no_quota: Expression | None = None  # The quota is that of one endpoint and model.
    bad_key: Expression | None = None
    rejected: Expression | None = None
    refused: Expression | None = None
    busy: Expression | None = None
    # This marks a refusal that the vendor itself has not said is unpaid.
    second_hand: Expression | None = None
    answers_at_once: bool = False
    # The keys from here on are those of AnswerKeys.
    output: Expression | None = None
    files: Expression | None = None
    text: Expression | None = None
    is_file: bool = False
    file_type: Expression | None = None
    failed_when: Expression | None = None
    failures: tuple[FailureRule, ...] = ()
    usage: Expression | None = None
    json_schema: Expression | None = None

    @property
    def honours_key(self) -> bool:
        return bool(self.idempotency_header or self.idempotency_field)

    @property
    def key_field(self) -> str | None:
        return self.idempotency_field or self.reference_field


class Read(ApiCall, frozen=True, kw_only=True):
    """What both the status call and a later call can say about a job that has ended."""

    method: Literal["GET", "POST"] = "GET"
    transient: Expression | None = None
    hint: Expression | None = None
    failed_when: Expression | None = None
    expired_when: Expression | None = None
    output: Expression | None = None
    files: Expression | None = None
    cost: Expression | None = None
    cost_pending: Expression | None = None


class Poll(Read, frozen=True, kw_only=True):
    state: Expression
    running: Statuses
    succeeded: Statuses
    failed: Statuses = ()
    canceled: Statuses = ()
    expired: Statuses = ()
    progress: Expression | None = None
    progress_scale: Annotated[float, Meta(gt=0)] = 1.0
    needs_files: bool | None = None  # False takes any output for the result, even an empty one.
    has_status: Expression | None = None  # This marks an HTTP error that still reports on the job.
    keep: dict[str, Expression] = {}


class ResultCall(Read, frozen=True, kw_only=True):
    on: tuple[EndState, ...] = ("succeeded",)
    when: Expression | None = None  # This is evaluated on the status reply.
    is_file: bool = False


class Cancel(ApiCall, frozen=True, kw_only=True):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    destructive: bool = False
    confirmed: Expression | None = None
    refused: Expression | None = None


class Lookup(DescriptionTable, frozen=True, kw_only=True):
    path: str
    rows: Expression
    id: Expression = "id"
    key: Expression | None = None
    webhook_url: Expression | None = None
    skip: Expression | None = None
    cursor: Expression | None = None
    cursor_query: str = "cursor"


class Webhook(DescriptionTable, frozen=True, kw_only=True):
    field: str | None = None
    query: str | None = None
    extra: dict[str, Any] = {}
    id: Expression | None = None
    signature: Literal["standard", "sume", "openrouter", "fal"] | None = None
    base_url: str | None = None  # The public keys are here, if not under the provider's own URL.


class Upload(DescriptionTable, frozen=True, kw_only=True):
    """Without `url`, one call takes the file as a form. With it, the file goes to the URL in the reply."""

    base_url: str | None = None
    path: str
    body: Expression | None = None
    field: str | None = None
    is_file: bool = False
    url: Expression | None = None
    url_fields: Expression | None = None
    url_headers: Expression | None = None
    value: Expression


class FreeCall(ApiCall, frozen=True, kw_only=True):
    """A call that starts no job and is not charged for."""

    base_url: str | None = None


class KeyCheck(FreeCall, frozen=True, kw_only=True):
    method: Literal["GET"] = "GET"
    bad_key: Expression = "http_status() == `401`"


class Quote(FreeCall, frozen=True, kw_only=True):
    method: Literal["POST"] = "POST"
    leave_out: tuple[str, ...] = ()
    usd: Expression


class ModelCall(DescriptionTable, frozen=True, kw_only=True):
    """A GET that lists models. The expressions after `rows` are evaluated on each row."""

    path: str
    pattern: str = ".*"  # The call is for queries or names that match. Named groups become placeholders.
    more: Expression | None = None
    rows: Expression = "[@]"
    name: Expression | None = None
    title: Expression | None = None
    kind: Expression | None = None
    summary: Expression | None = None
    retired: Expression | None = None
    run_as: Expression | None = None
    schema: Expression | None = None
    document: Expression | None = None
    rates: Expression | None = None


class PriceCall(DescriptionTable, frozen=True, kw_only=True):
    path: str
    rates: Expression


class Unit(DescriptionTable, frozen=True, kw_only=True):
    """How to price a request by the rates whose unit matches the pattern."""

    pattern: str
    when: Expression | None = None
    by: Expression | None = None  # A rate is for requests in which this has the value of the pattern's group.
    per: tuple[Expression, ...] = ()
    scale: Decimal = Decimal(1)
    unknown_when: Expression | None = None  # Such a request has no price, since the rate may apply to it.


class Catalog(DescriptionTable, frozen=True, kw_only=True):
    base_url: str | None = None
    model_field: str | None = None  # This field of the input names the model. By default, the endpoint does.
    checks: bool = True
    file_fields: str | None = None
    leave_out: tuple[str, ...] = ()
    search: tuple[ModelCall, ...] = ()
    model: tuple[ModelCall, ...] = ()
    price: PriceCall | None = None
    units: tuple[Unit, ...] = ()


class Description(DescriptionTable, frozen=True, kw_only=True):
    base_url: str
    extends: str | None = None
    self_hosted: bool = False  # Other servers speak this API, so one on loopback may need no key.
    submit: Submit
    poll: Poll  # This also reads a stored reply, and is made from [submit] if the API has no status call.
    result: tuple[ResultCall, ...] = ()
    cancel: Cancel | None = None
    lookup: Lookup | None = None
    webhook: Webhook | None = None
    upload: Upload | None = None
    key_check: KeyCheck | None = None
    quote: Quote | None = None
    catalog: Catalog | None = None
    max_inline_bytes: Annotated[int, Meta(ge=0)] = 0
    inline_as: Literal["data_uri", "base64"] = "data_uri"
    inline_type_field: str | None = None
    send_files_by: tuple[FileRoute, ...] = ()
    auth: Auth = Auth()
    oauth: OAuth | None = None
    headers: dict[str, str] = {}
    settings: dict[str, str] = {}  # A setting that is empty is for the user to give.
    hosts: tuple[str, ...] = ()
    endpoints: tuple[str | Endpoint, ...] = ()
    default_endpoint: str | None = None
    undeliverable: tuple[Undeliverable, ...] = ()
    id_pattern: str = r"[\w.:=@+~|-]+"
    cost_unit_usd: str | float = "1"
    download_auth: bool | str = False
    result_lifetime_seconds: Annotated[int, Meta(ge=2)] | None = None
    resend_window_seconds: Annotated[int, Meta(ge=0)] = 600
    webhooks: bool = True

    @property
    def is_polled(self) -> bool:
        """Whether the API has a status call. One that answers at once may have that too."""
        return self.poll.state != ALWAYS_ANSWERED

    @property
    def is_on_loopback(self) -> bool:
        """Whether the API is a server on this machine, such as the user's own or a simulator."""
        return is_loopback(self.base_url)

    @property
    def gives_files(self) -> bool:
        later = any(result.files or result.is_file for result in self.result)
        return bool(self.submit.is_file or self.poll.files or later)


class Builtin(Description, frozen=True, kw_only=True):
    """A description that we ship, with any changes by the user. A user's own may have the same name."""


# These are stored among a handle's kept values, under names that no description can give.
POLL_URL, STATED_COST = ":poll_url", ":cost_usd"
ALWAYS_ANSWERED = "'answered'"  # This is the `state` expression of an API that has no status call.
STATES: tuple[ProviderState, ...] = get_args(ProviderState)


def normal_status(status: object) -> str:
    return "_".join(str(status).casefold().split())
