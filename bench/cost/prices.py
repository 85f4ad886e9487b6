"""List prices in us-east-1, in dollars, with no free tier."""

from collections.abc import Callable
from dataclasses import astuple, dataclass

TRANSITION = 25e-6
DURABLE_OPERATION = 8e-6
_REQUEST, _GB_SECOND = 0.20e-6, 0.0000133334
_WRITE_UNIT, _READ_UNIT = 0.625e-6, 0.125e-6
# S3's PUT is the dearest of the other calls, and every one of them is priced as that.
_OTHER_CALL = 5e-6
# Every function's invocations are assumed to use this much, since no run here can measure Lambda's bill.
_GIGABYTES, _SECONDS = 0.5, 0.3


def invocation_usd() -> float:
    return _REQUEST + _GIGABYTES * _SECONDS * _GB_SECOND


@dataclass(frozen=True)
class AwsUsage:
    transitions: float
    invocations: float
    dynamodb_calls: float
    write_units: float
    read_units: float
    other_calls: float

    @property
    def usd(self) -> float:
        table = self.write_units * _WRITE_UNIT + self.read_units * _READ_UNIT
        functions = self.invocations * invocation_usd()
        return self.transitions * TRANSITION + functions + table + self.other_calls * _OTHER_CALL

    def combined(self, other: "AwsUsage", how: Callable[[float, float], float]) -> "AwsUsage":
        return AwsUsage(*map(how, astuple(self), astuple(other)))
