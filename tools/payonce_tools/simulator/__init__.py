"""Simulated providers: real HTTP servers on loopback that keep a ledger of what they charged."""

from payonce_tools.simulator.account import Charge, Received
from payonce_tools.simulator.core import KINDS, Simulator, simulator_for
from payonce_tools.simulator.faults import Canned, Delay, Drip, Drop, Fault, Truncate, Unreachable
from payonce_tools.simulator.feasibility import CannotSimulate

__all__ = [
    "KINDS",
    "Canned",
    "CannotSimulate",
    "Charge",
    "Delay",
    "Drip",
    "Drop",
    "Fault",
    "Received",
    "Simulator",
    "Truncate",
    "Unreachable",
    "simulator_for",
]
