import pytest

from payonce.core import limits
from tests.faults.breaking import breakages, play
from tests.faults.scenarios import SCENARIOS
from tests.sizes import one_of_each, size

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def usual_calls():
    """Returns the calls that each scenario makes when nothing breaks."""
    return {name: play(scenario)[1] for name, scenario in SCENARIOS.items()}


@pytest.fixture(scope="module")
def cases(usual_calls):
    """Returns each scenario, call and fault to try, or a sample of them.

    The sample has every scenario, each function's every kind of call, and every fault at every operation. It
    has every fault for every kind of provider at the paid call, on either side of that, and at the calls that
    a person's request makes to the provider.
    """

    def scenario(name, place, fault):
        return name

    def call(name, place, fault):
        return str(usual_calls[name][place])

    def fault_at_operation(name, place, fault):
        calls = usual_calls[name]
        paid = [it.operation == "submit" for it in calls[max(place - 1, 0) : place + 2]]
        a_person_asked = calls[place].function == "provider_api" and calls[place].service == "provider"
        by_provider = any(paid) or a_person_asked
        return fault, calls[place].operation, by_provider and (SCENARIOS[name].kind, *paid)

    every = [(name, *it) for name, calls in usual_calls.items() for it in breakages(SCENARIOS[name], calls)]
    return size(every, sample=one_of_each(every, fault_at_operation, call, scenario))


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_promises_hold_whichever_call_breaks_and_however(name, cases):
    breaks = [(place, fault) for scenario, place, fault in cases if scenario == name]

    assert breaks
    for place, fault in breaks:
        play(SCENARIOS[name], place, fault)


def test_the_scenarios_reach_every_function_and_every_kind_of_side_effect(usual_calls):
    calls = [call for made in usual_calls.values() for call in made]

    assert {call.function for call in calls} == set(limits.FUNCTION_SECONDS)
    assert {f"{call.service}.{call.operation}" for call in calls if not call.is_read} >= {
        *("dynamodb.put_item", "dynamodb.delete_item"),
        *("dynamodb.transact_write_items", "s3.put_object", "s3.delete_objects"),
        *("stepfunctions.start_execution", "stepfunctions.send_task_success"),
        *("sqs.send_message", "sqs.send_message_batch", "events.put_events"),
        *("provider.submit", "provider.cancel", "callback.post"),
    }
