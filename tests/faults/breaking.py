"""Plays a scenario once for each way in which each of its calls can break."""

import itertools

from payonce.core import limits
from tests.faults.stage import Stage


def play(scenario, place=None, fault=None):
    """Plays with `fault` at call number `place`, and returns the settled stage and every call made."""
    stage, calls = Stage(scenario.kind, scenario.settings), []

    def hook(call):
        calls.append(call)
        if len(calls) - 1 != place:
            return None
        if fault == "twin":
            return stage.twin(call)
        if fault == "meanwhile":
            scenario.meanwhile(stage)
            return None
        if fault == "stall":  # The call takes as long as a Submit can, while all else goes on.
            return stage.clock.run_for(limits.FUNCTION_SECONDS["submit"] - 1)
        return fault

    stage.outside.hook = hook
    try:
        scenario.play(stage)
        stage.settle()
        statuses = [stage.job_of(mark).status for mark in sorted(stage.auditor.jobs)]
        for status, usual in itertools.zip_longest(statuses, scenario.ends):
            assert status == usual or (fault and status in scenario.or_else), stage.jobs()
    except Exception as failure:
        if fault:
            failure.add_note(f"With {fault} at call {place}, {calls[place]}")
        raise
    return stage, calls


def faults_for(call):
    if call.is_read:
        # Crashing here is the same as crashing after the side effect before it.
        return [] if call.function == "sweep" else ["fail_before"]
    faults = ["crash_before", "crash_after", "fail_before", "fail_after", "twin", "stall"]
    return [*faults, "refuse" if call.service in ("provider", "callback") else "repeat"]


def breakages(scenario, calls):
    also = ["meanwhile"] if scenario.meanwhile else []
    return [(place, fault) for place, call in enumerate(calls) for fault in (*also, *faults_for(call))]
