"""Owners: the names that jobs, uploads and spending belong to. They outlive any key."""

ADMIN = "admin"  # Admin keys, the inbox bucket and StartExecution share this owner.

# A key's owner has no colon and an end user's always has one, so neither can pose as the other.
KEY_OWNER_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$(?!\n)"
VISITOR_PATTERN = r"^[!-~]{1,200}$(?!\n)"
_ERASED = "erased users"  # No visitor's id has a space, so none can be mistaken for this.


def visitor(minted_by: str, visitor_id: str) -> str:
    return f"visitor:{minted_by}:{visitor_id}"


def visitor_id(owner: str) -> str | None:
    return owner.split(":", 2)[-1] if owner.startswith("visitor:") and not is_erased(owner) else None


def answers_for(owner: str) -> str:
    """Gives the API key's owner who is responsible for this owner. Admins answer for OIDC users."""
    if owner.startswith("visitor:"):
        return owner.split(":")[1]
    return ADMIN if is_end_user(owner) else owner


def sponsor(owner: str) -> str | None:
    """Gives the owner whose cap this visitor also spends. An admin's visitors have only the deployment's."""
    return None if answers_for(owner) in (ADMIN, owner) else answers_for(owner)


def may_read(reader: str, owner: str) -> bool:
    """Whether `reader` may read `owner`'s jobs, and so also act on them and start others from them."""
    return reader in (ADMIN, owner, answers_for(owner))


def may_start_from(owner: str, source_owner: str, *, through_server: bool) -> bool:
    """Whether a new job of this owner's may take its request or a file from a job of that one's.

    A server may give its user what is its own, but never what is another user's.
    """
    return source_owner in (owner, answers_for(owner)) if through_server else may_read(owner, source_owner)


def erased(owner: str) -> str:
    """Gives the owner that takes over an erased user's keys and spend. All who spent one budget share it."""
    return visitor(answers_for(owner), _ERASED)


def is_erased(owner: str) -> bool:
    return owner == erased(owner)


def signed_in(subject: str) -> str:
    return f"user:{subject}"


def is_end_user(owner: str) -> bool:
    return ":" in owner
