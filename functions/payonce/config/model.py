"""The shape of payonce.toml."""

import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct

from payonce.config.prices import Price
from payonce.core import limits, owners
from payonce.core.errors import Rejected
from payonce.core.job import STAND_IN
from payonce.core.money import check_dollars
from payonce.core.pacing.policy import Polling
from payonce.core.presets import Preset
from payonce.core.rules.due import Policy
from payonce.net.dialer import NetworkSettings
from payonce.providers import stand_in
from payonce.providers.schema import Description

Positive = Annotated[int, Meta(ge=1)]
Count = Annotated[int, Meta(ge=0)]

MOST_IN_FLIGHT = 100_000
_UPLOAD_TYPES = (
    *("image/jpeg", "image/png", "image/webp", "image/gif", "image/heic", "image/heif", "image/avif"),
    *("video/mp4", "video/quicktime", "video/webm"),
    *("audio/mpeg", "audio/mp4", "audio/wav", "audio/x-wav", "audio/ogg"),
    "application/jsonl",
)


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Account(Section, frozen=True):
    """How we use our account at a provider, as opposed to how its API works."""

    max_in_flight: Annotated[int, Meta(ge=1, le=MOST_IN_FLIGHT)] | None = None
    """At most this many jobs are at the provider at once."""
    estimate_usd: Decimal | None = None
    """Each job is taken to cost this much, unless a higher price is known."""
    attention_slot_seconds: Positive = 3600
    """A `gave_up` or `unconfirmed` job keeps its slot for this long."""
    busy_limit_seconds: Positive = 6 * 3600
    """A busy or unreachable provider is tried for this long, and an end user's job waits this long in a
    pause.
    """
    pause_after_unknown: Positive = 3
    """The provider is paused after this many unknown outcomes, or failed first polls, in a row."""

    def __post_init__(self) -> None:
        check_dollars("estimate_usd", self.estimate_usd)

    @property
    def has_slots(self) -> bool:
        return self.max_in_flight is not None


class ProviderConfig(Struct, frozen=True):
    description: Description
    polling: Polling
    account: Account


_STAND_IN = ProviderConfig(
    stand_in.DESCRIPTION,
    Polling(first_wait_seconds=1, learn=False),
    # The stand-in never pauses, since a pause would still hold up the doctor's check after the deployment has
    # been fixed.
    Account(estimate_usd=Decimal(0), pause_after_unknown=sys.maxsize),
)


class Cap(Section, frozen=True):
    jobs_per_day: Count | None = None
    """This limits the attempts in a UTC day."""
    usd_per_day: Decimal | None = None
    """This limits the dollars in a UTC day. Every job then needs an estimate."""
    jobs_per_month: Count | None = None
    """This limits the attempts in a UTC month."""
    usd_per_month: Decimal | None = None
    """This limits the dollars in a UTC month."""

    def __post_init__(self) -> None:
        check_dollars("usd_per_day", self.usd_per_day)
        check_dollars("usd_per_month", self.usd_per_month)

    @property
    def in_dollars(self) -> bool:
        return self.usd_per_day is not None or self.usd_per_month is not None


class Caps(Section, frozen=True):
    deployment: Cap = Cap()
    """This cap covers all jobs together."""
    owner: Cap = Cap()
    """This cap covers each owner, including `admin`."""
    end_user: Cap | None = None
    """This cap replaces `owner` for each end user."""
    owners: dict[str, Cap] = {}
    """Each of these caps replaces `owner` for the owner that it names."""
    tiers: dict[str, Cap] = {}
    """Each of these caps replaces `end_user` for the users in that tier."""
    usd_per_inbox_sheet: Decimal = Decimal(100)
    """A sheet in the inbox bucket is refused if it would add more than this."""

    def __post_init__(self) -> None:
        check_dollars("usd_per_inbox_sheet", self.usd_per_inbox_sheet)

    def for_owner(self, owner: str, tier: str | None = None) -> Cap:
        """Returns the owner's cap. An unknown tier is no error, since a stored job may name a removed one."""
        if owner in self.owners:
            return self.owners[owner]
        if tier in self.tiers:
            return self.tiers[tier]
        if self.end_user is not None and owners.is_end_user(owner):
            return self.end_user
        return self.owner


class Oidc(Section, frozen=True):
    issuer: str
    """JWTs from this OpenID Connect issuer stand for end users."""
    audience: str
    """A JWT must have this `aud`, or this `client_id` if it has no `aud`."""
    jwks_url: str | None = None
    """The issuer's public keys are read from here instead of from its discovery document."""


class Access(Section, frozen=True):
    cors_origins: tuple[str, ...] = ()
    """Browsers on these sites may call the API, upload files and fetch results."""
    oidc: Oidc | None = None
    """This lets end users sign in with your own identity provider."""


class Uploads(Section, frozen=True):
    max_bytes: Annotated[int, Meta(ge=1, le=limits.RESULT_FILE_BYTES)] = 100 * limits.MB
    """An upload or a file in the inbox bucket may be this large."""
    content_types: tuple[str, ...] = _UPLOAD_TYPES
    """Only these media types may be uploaded."""
    per_end_user_per_day: Positive = 100
    """An end user may ask for this many upload forms a day. Those that your server asks for do not count."""

    def check_type(self, content_type: str) -> None:
        if content_type not in self.content_types:
            known = ", ".join(self.content_types)
            message = f"Files of type {content_type!r} cannot be uploaded. The allowed types are: {known}."
            raise Rejected("unsupported_upload_type", message, status=415)


class Retention(Section, frozen=True):
    job_days: Annotated[int, Meta(ge=1, le=36_500)] | None = None
    """A job is deleted this many days after it ends, which frees its idempotency key. Unset, jobs are kept
    for good.
    """


class Config(Struct, frozen=True):
    providers: dict[str, ProviderConfig]
    presets: dict[str, Preset]
    caps: Caps
    access: Access
    uploads: Uploads
    retention: Retention
    network: NetworkSettings = NetworkSettings()
    prices: dict[str, tuple[Price, ...]] = {}
    is_deployed: bool = False  # If true, this is the copy in Lambda's package, which only a deploy changes.

    def preset(self, name: str) -> Preset:
        if name == STAND_IN:
            return stand_in.PRESET
        if name not in self.presets:
            raise self._unknown("preset", name, self.presets)
        return self.presets[name]

    def find_provider(self, name: str) -> ProviderConfig | None:
        """Gives None for a provider that a stored job names, and that payonce.toml no longer has."""
        return _STAND_IN if name == STAND_IN else self.providers.get(name)

    def provider(self, name: str) -> ProviderConfig:
        if (found := self.find_provider(name)) is None:
            raise self._unknown("provider", name, self.providers)
        return found

    def check_tier(self, name: str | None) -> None:
        if name is not None and name not in self.caps.tiers:
            raise self._unknown("tier", name, self.caps.tiers)

    def check_public(self, preset: str | None) -> None:
        if preset not in self.presets or not self.presets[preset].public:
            message = "An end user can run only presets that are marked public."
            raise Rejected("forbidden", message, status=403)

    def _unknown(self, kind: str, name: str, known: Iterable[str]) -> Rejected:
        message = f"payonce.toml has no {kind} {name[:80]!r}. It has: {', '.join(known) or 'none'}."
        advice = " If you have added it since the last deploy, deploy again." if self.is_deployed else ""
        return Rejected(f"unknown_{kind}", message + advice)

    def account(self, provider: str) -> Account:
        """Returns the provider's account settings, or the defaults if it is not configured.

        Stored jobs may name a provider that has since been removed, so this must not fail.
        """
        return found.account if (found := self.find_provider(provider)) else Account()

    @property
    def answers_at_once(self) -> bool:
        return any(it.description.submit.answers_at_once for it in self.providers.values())

    def function_seconds(self, function: str) -> int:
        waits = function == "submit" and self.answers_at_once
        return limits.ANSWERING_SUBMIT_SECONDS if waits else limits.FUNCTION_SECONDS[function]

    def policy(self, provider: str) -> Policy:
        """Returns the provider's upkeep policy.

        A removed provider's jobs are still checked, in case it returns.
        """
        found = self.find_provider(provider)
        return Policy(
            self.account(provider).attention_slot_seconds,
            found.description.result_lifetime_seconds if found else None,
            found is None or found.description.lookup is not None or found.description.submit.answers_at_once,
            0 if found is _STAND_IN else self.retention.job_days,  # The doctor's jobs are not kept.
        )
