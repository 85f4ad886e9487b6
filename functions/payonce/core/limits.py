"""Every size, count and timeout that payonce promises or relies on."""

from typing import NamedTuple

KB = 1024
MB = 1024 * KB

REQUEST_BYTES = 200 * KB
BULK_BYTES = 5 * MB  # One call may carry this much of plans or of a batch's record. Lambda takes 6 MB.
REQUEST_DEPTH = 30
CONFIG_BYTES = 10 * MB
CONFIG_DEPTH = 100  # This limits the nesting of payonce.toml, and of an expression in it.
KEY_CHARACTERS = 255
BATCH_ROWS = 10_000
BATCH_BYTES = 20 * MB
PROVIDER_REPLY_BYTES = 10 * MB  # Files inside the reply do not count.
WHOLE_REPLY_BYTES = 150 * MB  # This leaves room for 100 MB of files as base64.
RESULT_FILES = 1000
TRANSACTION_ITEMS = 100  # This is DynamoDB's limit.
PRESET_FILES = 40  # Each file takes two items of the transaction that makes its job.
DOWNLOADS_AT_ONCE = 4  # This many of one job's files are fetched together.
# A gzipped download may expand to this many bytes or to this many times its size, whichever is more.
GZIP_BYTES = 64 * MB
GZIP_RATIO = 100
RESULT_FILE_BYTES = 5 * 1024 * MB
SENT_FILE_BYTES = 100 * MB  # An input file that is not sent as a link is held in memory.
INLINE_OUTPUT_BYTES = MB
# Every poll rewrites the job's item, so anything larger lives in S3.
INLINE_BLOB_BYTES = 2 * KB
MESSAGE_BYTES = 500

# This many polls and submit rounds together fit in an execution's 25,000 history events. A test derives that
# from the workflow's definition.
MAX_POLLS = 1200
MAX_SUBMIT_ROUNDS = 40
RETRIES_PER_WATCH = 400  # After this many retried polls, a new execution takes the job over.
POLL_RETRIES = 3
FAILED_POLLS = 5
WEBHOOKS_PER_ATTEMPT = 10
MAX_DEADLINE_SECONDS = 7 * 86_400
MAX_WAIT_SECONDS = 3600

# These limit whole calls, including the connection and a body that arrives slowly.
SUBMIT_HTTP_SECONDS = 60
ANSWER_HTTP_SECONDS = 240  # This is for a submit to an API that answers with the result.
READ_HTTP_SECONDS = 10
LARGE_READ_SECONDS = 30  # A read gains a second for each MB that arrives, up to this many.
CALLBACK_HTTP_SECONDS = 15
CANCEL_HTTP_SECONDS = 20  # A caller waits while the cancel and the reads around it are made.
DOWNLOAD_STALL_SECONDS = 30
DOWNLOAD_HTTP_SECONDS = 780


def sending_seconds(body_bytes: int, *, answers_at_once: bool = False) -> int:
    """Returns the time limit of a submit or an upload, with time for its body on a 2 Mbit/s uplink."""
    return (ANSWER_HTTP_SECONDS if answers_at_once else SUBMIT_HTTP_SECONDS) + body_bytes // (256 * KB)


FUNCTION_SECONDS = {
    "submit": 120,
    "poll": 60,
    "save": 840,
    "give_up": 30,
    "follow": 30,
    "api": 28,
    "provider_api": 28,
    "inbox": 300,
    "sweep": 55,
    "reconcile": 840,
    "callback": 30,
}
# Submit gets this long if a provider answers at once, since it must upload, wait and store the answer.
ANSWERING_SUBMIT_SECONDS = 330
# A lease outlasts Submit, so a lapsed claim has no holder left that could still send.
LEASE_MARGIN_SECONDS = 30
CLAIM_LEASE_SECONDS = FUNCTION_SECONDS["submit"] + LEASE_MARGIN_SECONDS
# A provider's clock may differ from ours, so it may forget an idempotency key this much sooner.
CLOCK_ERROR_SECONDS = 15
SWEEP_SECONDS = 60
LOOK_DAYS = 7


class Queue(NamedTuple):
    function: str
    receives: int  # After this many tries, a message goes to the dead-letter queue.

    @property
    def visibility_seconds(self) -> int:
        """Follows AWS's advice, since a throttled Lambda holds a message and tries again for this long."""
        return 6 * FUNCTION_SECONDS[self.function]

    @property
    def retry_seconds(self) -> int:
        """Gives the time after which a message that failed comes back."""
        return FUNCTION_SECONDS[self.function] + 60


QUEUES = {"inbox": Queue("inbox", 8), "chores": Queue("reconcile", 5), "callbacks": Queue("callback", 16)}

INPUT_LINK_SECONDS = 6 * 3600
RESULT_LINK_SECONDS = 3600
UPLOAD_FORM_SECONDS = 900
TOKEN_SECONDS = 3600
