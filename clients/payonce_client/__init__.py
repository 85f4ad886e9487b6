"""A typed client for payonce's HTTP API. The names here are public; its modules are internal."""

from typing import TYPE_CHECKING

from payonce_client.client import Client, Filters, SubmittedJob
from payonce_client.errors import (
    JobCanceled,
    JobErased,
    JobFailed,
    JobGaveUp,
    JobUnconfirmed,
    NeedsAttention,
    NeedsPick,
    NoResult,
    PayonceError,
    ProviderPaused,
    Refused,
    Unavailable,
    WaitStopped,
)
from payonce_client.job_request import AUTO, JobRequest
from payonce_wire import (
    Amounts,
    ApiKey,
    Attempt,
    Attention,
    Batch,
    Bill,
    Blocker,
    CanceledJob,
    Change,
    Erasure,
    Estimate,
    Identity,
    InputFile,
    Job,
    JobError,
    JobPage,
    KeyCheck,
    Moment,
    MonthlyCap,
    Param,
    Pick,
    Plan,
    Preset,
    Presets,
    PresetStep,
    Provider,
    Report,
    ReportRow,
    ReportTotal,
    Request,
    ResultFile,
    SecondCharge,
    Spend,
    Step,
    Submission,
    Token,
    UnfinishedJob,
    Usage,
)

if TYPE_CHECKING:
    from payonce_client.async_client import AsyncClient
else:

    def __getattr__(name: str) -> object:
        """Imports AsyncClient on first use, since asyncio would slow the start of every command."""
        if name != "AsyncClient":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from payonce_client.async_client import AsyncClient

        return AsyncClient


__all__ = [
    "AUTO",
    "Amounts",
    "ApiKey",
    "AsyncClient",
    "Attempt",
    "Attention",
    "Batch",
    "Bill",
    "Blocker",
    "CanceledJob",
    "Change",
    "Client",
    "Erasure",
    "Estimate",
    "Filters",
    "Identity",
    "InputFile",
    "Job",
    "JobCanceled",
    "JobErased",
    "JobError",
    "JobFailed",
    "JobGaveUp",
    "JobPage",
    "JobRequest",
    "JobUnconfirmed",
    "KeyCheck",
    "Moment",
    "MonthlyCap",
    "NeedsAttention",
    "NeedsPick",
    "NoResult",
    "Param",
    "PayonceError",
    "Pick",
    "Plan",
    "Preset",
    "PresetStep",
    "Presets",
    "Provider",
    "ProviderPaused",
    "Refused",
    "Report",
    "ReportRow",
    "ReportTotal",
    "Request",
    "ResultFile",
    "SecondCharge",
    "Spend",
    "Step",
    "Submission",
    "SubmittedJob",
    "Token",
    "Unavailable",
    "UnfinishedJob",
    "Usage",
    "WaitStopped",
]
