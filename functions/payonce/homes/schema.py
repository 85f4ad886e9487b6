"""The table's keys and indexes, which both homes and the construct are built from."""

from typing import Any, NamedTuple

from payonce.core.errors import TransientError

# Each format only adds to the last, so none needs a migration. The number keeps an earlier release from
# acting on a job that it would misread, such as one that has been redone.
FORMAT = 3
# This is the format of every item but a job, since no release has changed the others.
FIRST_FORMAT = 1
# This attribute is compared with real Unix time, however fast the clock runs. An item may be deleted late,
# but never early.
TTL_ATTRIBUTE = "expires_at"
# The sweeper reads the unfinished lane first, since a paid result may be expiring and housekeeping can wait.
UNFINISHED_LANE, HOUSEKEEPING_LANE = "unfinished", "housekeeping"


class Index(NamedTuple):
    """An index that holds only keys, with a string partition key and a number sort key."""

    name: str
    partition: str
    sort: str


BY_TIME = Index("by_time", "kind", "created_at")
BY_STATUS = Index("by_status", "status", "created_at")
BY_OWNER = Index("by_owner", "owner", "created_at")
BY_OWNER_STATUS = Index("by_owner_status", "owner_status", "created_at")
BY_KEY = Index("by_key", "caller_key", "created_at")
# This index is sparse. Two lanes hold the sweeper's work, and each provider has one for its unsent jobs.
WORK = Index("work", "lane", "lane_at")
INDEXES = (BY_TIME, BY_STATUS, BY_OWNER, BY_OWNER_STATUS, BY_KEY, WORK)


def waiting_lane(provider: str, model_scope: str | None = None) -> str:
    """Names the lane of unsent jobs.

    A model that is paused alone has its own, so that it holds up no others.
    """
    return f"waiting#{provider}" + (f"/{model_scope}" if model_scope else "")


def readable(item: dict[str, Any]) -> dict[str, Any]:
    if item.get("format", FORMAT) > FORMAT:
        raise TransientError(
            f"An item has format {item['format']}, which needs a newer payonce than this one."
        )
    return item
