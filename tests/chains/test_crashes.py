from itertools import count, takewhile

import pytest

from tests.samples.chain_presets import (
    AFTER_A_PICK,
    ALL_THREE,
    STILLS,
    TAKES,
    config_text,
    picked,
    scene,
    shot,
    take_ids,
)
from tests.sizes import one_of_each, size
from tests.world import World

_FAULTS = ("crash_before", "crash_after", "fail_after", "twin")


def play(story, place=None, fault=None):
    studio, calls = World(config_text(settings="webhooks = false\nmin_interval_seconds = 30", more=TAKES)), []

    def hook(call):
        calls.append(call)
        if len(calls) - 1 != place:
            return None
        if fault != "twin":
            return fault
        studio._invoke_and_forget(call.function, call.event)
        return None

    studio.outside.hook, studio.insists = hook, True
    try:
        story(studio)
    except Exception as failure:
        failure.add_note(f"With {fault} at call {place}")
        raise
    return calls


def two_chains_that_share_a_step(studio):
    first = studio.start("one", shot())
    second = studio.start("two", {"like": first["id"], "params": {"motion": "zoom"}})

    assert [studio.at_rest(it)["status"] for it in (first, second)] == ["succeeded"] * 2
    assert sorted(studio.paid_for) == sorted(ALL_THREE + ALL_THREE[1:])
    assert len(studio.jobs()) == 2 + 5


def cancel_and_erase(studio):
    studio.provider.queued_share = 1
    chain = studio.start("one", shot())
    studio.until_paid(2)
    studio.act(chain, "cancel")
    paid = len(studio.paid_for)

    studio.at_rest(chain)
    assert studio.erase(chain).status == 200
    studio.until(lambda: all(it.erasure == "done" for it in studio.jobs()))
    assert len(studio.paid_for) == paid
    assert not any(studio.s3.keys("results"))


def pick_and_pick_again(studio):
    chain = studio.run("one", scene())
    first, second, _ = take_ids(chain)

    for take, replaces in ((first, None), (second, first)):
        assert studio.act(take, "pick", replaces=replaces).status == 200
        assert studio.at_rest(chain)["status"] == "succeeded"
    assert (studio.paid_for, picked(studio.get(chain))) == ([*STILLS, *AFTER_A_PICK, "animator"], [2])


def test_of_two_people_who_pick_at_once_one_is_told_of_the_other():
    def race(place):
        """Says whether the second pick came in the middle of the first."""
        studio, calls, replies = World(config_text(more=TAKES)), [], []
        chain = studio.run("one", scene())

        def hook(call):
            calls.append(call)
            if len(calls) == place:
                replies.append(studio.act(take_ids(chain)[1], "pick"))

        studio.clock.run_for(600)
        studio.outside.hook = hook
        replies.append(studio.act(take_ids(chain)[0], "pick"))
        studio.outside.hook = None
        assert studio.at_rest(chain)["status"] == "succeeded"
        assert studio.paid_for == STILLS + AFTER_A_PICK
        assert sorted(reply.status for reply in replies) == [200, 409][: len(replies)]
        return len(replies) == 2

    assert len(list(takewhile(race, count(1, size(1, sample=3))))) > 3


@pytest.mark.parametrize("story", [two_chains_that_share_a_step, cancel_and_erase, pick_and_pick_again])
def test_each_step_is_paid_once_whichever_write_of_a_chain_breaks(story):
    """The steps' own calls are not broken here, since tests/faults breaks them for an ordinary job."""
    calls = play(story)
    every = [
        (place, fault)
        for place, call in enumerate(calls)
        if not call.is_read and call.function in ("api", "provider_api", "reconcile")
        for fault in _FAULTS
    ]
    sample = one_of_each(
        every, lambda place, _: str(calls[place]), lambda place, fault: (calls[place].function, fault)
    )
    for place, fault in size(every, sample=sample):
        play(story, place, fault)
