"""Who is calling. core/permissions.py says what each role may do."""

from typing import NamedTuple

from msgspec.structs import replace

from payonce.config.model import Config
from payonce.core import owners
from payonce.core.errors import Rejected
from payonce.core.job import Job
from payonce.core.permissions import ADMINS, KEYS, REQUEST_FIELDS, RIGHTS, Right, Role, Roles
from payonce.core.request import JobRequest
from payonce.jobs.services import Services
from payonce.store import keys


class Caller(NamedTuple):
    role: Role
    owner: str
    job_id: str | None = None
    tier: str | None = None
    key_id: str | None = None

    def sees(self, job: Job) -> bool:
        if self.role == "job_reader":
            return job.id == self.job_id and job.owner == self.owner
        return self.may_read(job.owner)

    def may(self, right: Right) -> bool:
        return self.role in RIGHTS[right]

    def require(self, roles: Roles, what: str) -> None:
        if self.role not in roles:
            needs = {ADMINS: "an admin API key", KEYS: "an API key"}.get(
                roles, "an API key or token with more rights"
            )
            raise Rejected("forbidden", f"{what} needs {needs}.", status=403)

    def acting_for(self, visitor: str | None) -> str:
        """Returns the owner of what this call makes or looks up: the named visitor, or else the caller."""
        if visitor is None:
            return self.owner
        self.require(RIGHTS["act_for_visitors"], "`visitor`")
        return owners.visitor(self.owner, visitor)

    def asking_about(self, owner: str | None, visitor: str | None) -> str | None:
        """Gives the owner that a query names, or else the caller's own scope.

        The caller may not be allowed to read that owner, so check the result with `may_read`.
        """
        if owner is not None and visitor is not None:
            raise Rejected("invalid_request", "Give `owner` or `visitor`, not both.")
        return self.acting_for(visitor) if visitor else owner or self.scope

    def may_read(self, owner: str | None) -> bool:
        """Whether the caller may read this owner's jobs and spend. None stands for every owner."""
        return self.may("reach_every_owner") or (owner is not None and owners.may_read(self.owner, owner))

    @property
    def scope(self) -> str | None:
        """Returns the one owner whose things this caller lists, or None if it lists everyone's."""
        return None if self.may("reach_every_owner") else self.owner

    def admit(self, config: Config, request: JobRequest) -> tuple[str, JobRequest]:
        """Refuses a request that this caller may not make.

        Gives the owner of its job, and the request with the tier that the caller's token carries.
        """
        for name in (it for it in request.__struct_fields__ if getattr(request, it) is not None):
            self.require(REQUEST_FIELDS[name], f"`{name}`")
        if request.tier is not None and request.visitor is None:
            message = "`tier` is the cap of one of your users, so it needs `visitor`."
            raise Rejected("invalid_request", message)
        if request.like is None:  # With `like`, the preset is checked once that job has been read.
            self.check_preset(config, request.preset)
        return self.acting_for(request.visitor), replace(request, tier=self.tier or request.tier)

    def check_preset(self, config: Config, name: str | None) -> None:
        if not self.may("run_private_presets"):
            config.check_public(name)


def identify(svc: Services, authorization: str | None) -> Caller:
    scheme, _, secret = (authorization or "").strip().partition(" ")
    if scheme.lower() != "bearer" or not (secret := secret.strip()):
        raise Rejected("unauthorized", "Send `Authorization: Bearer` with an API key or a token.", status=401)
    if (caller := _find(svc, secret)) is None:
        raise Rejected("unauthorized", "The API key or token is wrong, expired or revoked.", status=401)
    return caller


def _find(svc: Services, secret: str) -> Caller | None:
    if secret.startswith(keys.KEY_PREFIX):
        key = keys.find_key(svc.table, secret)
        return key and Caller("admin" if key.owner == owners.ADMIN else "server", key.owner, key_id=key.id)
    if secret.startswith(keys.TOKEN_PREFIX):
        token = keys.find_token(svc.table, secret)
        role: Role = "job_reader" if token and token.job_id else "end_user"
        return token and Caller(role, token.owner, token.job_id, token.tier)
    if svc.config.access.oidc is None:
        return None
    # The cryptography library is slow to import, and few callers need it.
    from payonce.api import oidc

    subject = oidc.subject(svc.config.access.oidc, secret, svc.transport)
    return Caller("end_user", owners.signed_in(subject)) if subject else None
