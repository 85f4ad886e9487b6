"""Sleep, no network and a full disk: the engine run round by round, on a clock that the test moves."""

import errno
import os
import threading
from contextlib import closing
from itertools import groupby

import pytest

from payonce.core.errors import Stalled
from payonce.core.job import job_id
from payonce.homes.embedded.folder import Folder
from payonce.homes.interfaces import Key, Put
from payonce.providers.engine import Provider
from payonce.store import keys
from payonce_tools.host import host as hosting
from payonce_tools.simulator import Canned, Drop, Simulator
from tests.harness import eventually
from tests.homes.laptop import Laptop

NIGHT = 10 * 3600


@pytest.fixture
def laptop(request, tmp_path, monkeypatch):
    with Simulator(getattr(request, "param", "luma"), one_origin=True) as provider:
        provider.webhooks = "off"
        laptop = Laptop(tmp_path / ".payonce", provider, monkeypatch)
        with closing(laptop.home):
            yield laptop


@pytest.mark.parametrize("away", ["asleep", "offline"])
def test_a_night_away_uses_no_polls_and_leaves_the_deadline_whole(laptop, away):
    laptop.provider.duration_seconds = NIGHT + 600
    laptop.post()
    laptop.run(10)
    polls = laptop.job().attempt.polls
    if away == "asleep":
        laptop.now += NIGHT
    else:
        laptop.go_offline()
        laptop.run(NIGHT, step=300)
        assert {it.cause for it in laptop.stalls} == {"network"}
        laptop.go_online()
    assert laptop.job().attempt.polls == polls

    laptop.run(10)
    assert (laptop.job().status, laptop.job().attempt.polls > polls) == ("running", True)
    laptop.run(700, step=10)
    assert [it.status for it in laptop.job().timeline] == ["queued", "submitting", "running", "succeeded"]


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize(("ahead", "back"), [(0, 3600), (86_400, 86_400)])
def test_polling_goes_on_after_the_clock_is_set_back(laptop, ahead, back, restarted):
    laptop.provider.duration_seconds = 10 * 86_400
    laptop.post()
    laptop.run(10)
    laptop.now += ahead
    laptop.run(2)
    laptop.now -= back
    polls = laptop.job().attempt.polls
    if restarted:
        laptop.host = hosting.Host(laptop.home, laptop.host.config, laptop.stalls.append)

    laptop.run(120, step=2)
    assert (laptop.job().status, laptop.job().attempt.polls > polls) == ("running", True)


def test_a_job_that_gave_up_is_still_looked_at_after_the_clock_is_set_back(laptop):
    laptop.provider.duration_seconds = 3000
    laptop.post()
    laptop.run(2400, step=3)
    assert laptop.job().status == "gave_up"
    laptop.now -= 86_400
    laptop.provider.now = lambda: laptop.now + 86_400

    laptop.run(1200, step=20)
    assert laptop.job().status == "succeeded"


def test_time_that_was_watched_still_runs_out(laptop):
    laptop.provider.duration_seconds = NIGHT
    laptop.post()
    laptop.run(2400, step=3)
    assert laptop.job().status == "gave_up"


@pytest.mark.parametrize("away", ["asleep", "offline"])
def test_a_night_away_does_not_fail_a_job_that_waits_to_be_sent(laptop, away):
    laptop.provider.inject("submit", Canned(429))
    laptop.post()
    laptop.run(1)
    if away == "asleep":
        laptop.now += NIGHT
    else:
        laptop.go_offline()
        laptop.run(NIGHT, step=600)
        laptop.go_online()
    laptop.provider.inject("submit", Canned(429))
    laptop.run(10)

    assert (laptop.job().status, len(laptop.provider.ledger)) == ("running", 1)


@pytest.mark.parametrize("laptop", ["sume"], indirect=True)
def test_after_a_night_a_lost_reply_is_looked_up_not_resent_and_no_network_does_not_settle_it(laptop):
    laptop.provider.inject("submit", Drop())
    laptop.post()
    laptop.run(1)
    laptop.now += NIGHT
    laptop.go_offline()
    laptop.run(60)
    assert laptop.job().status == "submitting"

    laptop.go_online()
    laptop.run(30)
    assert (laptop.job().status, len(laptop.provider.received("submit"))) == ("succeeded", 1)


def test_a_start_that_a_kill_cut_off_is_made_at_once(laptop):
    laptop.post()
    laptop.home.timers.flush()
    laptop.home.database.execute("DELETE FROM timers")
    laptop.run(1)
    assert laptop.job().status == "running"


def no_room(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_result_that_does_not_fit_waits_for_room_and_nothing_more_is_bought(laptop, monkeypatch):
    laptop.post()
    laptop.run(2)
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", no_room)
        full.setattr(Folder, "free_bytes", lambda _: 0)
        laptop.run(40)
        assert len(laptop.provider.received("download")) <= 3
        laptop.run(3600, step=20)
        assert len(laptop.provider.received("download")) <= 11
        refused = laptop.post("b")

    assert (refused["statusCode"], "The disk is full" in refused["body"], laptop.job("b")) == (
        503,
        True,
        None,
    )
    assert (laptop.job().status, "The disk is full" in str(laptop.stalls[0])) == ("running", True)
    assert list((laptop.home.folder.path / "tmp").iterdir()) == []
    laptop.run(10)
    assert laptop.job().status == "succeeded"


def test_an_answer_that_the_database_has_no_room_for_is_held_until_it_has(laptop, logs):
    database, accepted = laptop.home.database, laptop.provider.dialect.accepted

    def fill_the_disk(*arguments):
        grow = "INSERT INTO settings VALUES (random(), zeroblob(100000))"
        database.execute(f"CREATE TRIGGER grow BEFORE INSERT ON items BEGIN {grow}; END")
        database.write(lambda connection: connection.execute("PRAGMA max_page_count = 1").fetchall())
        return accepted(*arguments)

    laptop.provider.dialect.accepted = fill_the_disk
    laptop.post()
    engine = threading.Thread(target=laptop.run, args=(1,))
    engine.start()
    eventually(lambda: "The disk is full" in logs.getvalue())
    assert (laptop.job().status, (laptop.home.folder.path / "reserve").exists()) == ("submitting", False)
    database.write(lambda connection: connection.execute("PRAGMA max_page_count = 100000").fetchall())
    engine.join()

    assert laptop.job().provider_job_id == laptop.provider.ledger[0].provider_job_id


def test_a_command_on_a_full_disk_does_not_wait_for_chores_that_cannot_start(laptop, monkeypatch):
    def stall(run):
        raise laptop.home.folder.full()

    engine = laptop.host.engine
    monkeypatch.setattr(engine, "run_due", stall)
    engine.start()
    finishing = threading.Thread(target=engine.finish_chores, args=(3600,), daemon=True)
    finishing.start()
    finishing.join(30)
    engine.stop()
    assert not finishing.is_alive()


def test_the_claim_is_forced_to_the_disk_before_the_submit_leaves(laptop):
    statements = []
    laptop.post()
    laptop.home.database._writer.set_trace_callback(statements.append)
    laptop.provider.choose_fault = lambda route: statements.append(route)
    laptop.run(1)

    before = statements[: statements.index("submit")]
    assert [it for it in before if "synchronous" in it][-1] == "PRAGMA synchronous = FULL"
    assert (before[-1], "'submitting'" in before[-2]) == ("COMMIT", True)


def test_an_expired_item_goes_unless_it_is_still_owed_something(laptop):
    spent, owed, expired = Key("token#1", "token"), Key("upload#1", "upload"), {"expires_at": laptop.now - 1}
    laptop.home.table.write(Put(spent, expired), Put(owed, expired | {"lane": "later", "lane_at": 0}))
    laptop.run(1)
    assert [it["pk"] for it in laptop.home.table.get_many([spent, owed])] == [owed.pk]


def test_a_clock_that_is_years_ahead_for_a_moment_deletes_nothing_and_one_that_stays_there_does(
    tmp_path, monkeypatch
):
    with Simulator("luma", one_origin=True) as provider:
        laptop = Laptop(tmp_path / ".payonce", provider, monkeypatch, "retention.job_days = 7")
        with closing(laptop.home):
            laptop.post()
            laptop.run(60)
            for _ in range(2):
                laptop.now += (ahead := 2 * 365 * 86_400)
                laptop.run(2)
                laptop.now -= ahead
                laptop.run(7200, step=1800)
            assert (laptop.job().status, len(list(laptop.home.table.scan("spend#")))) == ("succeeded", 1)

            laptop.now += ahead
            laptop.run(7200, step=1800)
            assert (laptop.job(), list(laptop.home.table.scan("spend#"))) == (None, [])


def test_a_fast_clock_deletes_no_item_before_its_real_time(laptop):
    token = keys.create_token(laptop.home.table, keys.Token("admin", None), int(laptop.now) + 3600, None)
    laptop.clock.speed = 30
    laptop.now += 30 * 3590
    laptop.run(1)
    assert keys.find_token(laptop.home.table, token)
    laptop.now += 30 * 20
    laptop.run(1)
    assert not keys.find_token(laptop.home.table, token)


def test_another_process_sees_a_claim_for_as_long_as_its_submit_could_leave(laptop):
    other = hosting.open_home(Folder(laptop.home.folder.path), laptop.host.config, {})
    with other.hold_claim() as (over, _):
        assert other.claim_is_held(over)
    assert not other.claim_is_held(over)

    with other.hold_claim() as (token, _):
        other.close()  # This happens after a second Ctrl-C, in a script that goes on.
        assert laptop.home.claim_is_held(token)
    other.close()
    assert not laptop.home.claim_is_held(token)


def test_a_submit_that_breaks_after_sending_frees_its_claim_and_is_not_sent_again(laptop, monkeypatch):
    monkeypatch.setattr(Provider, "outcome_of", lambda *_: 1 / 0)
    laptop.post()
    laptop.run(300, step=10)
    assert (laptop.job().status, len(laptop.provider.ledger)) == ("unconfirmed", 1)


def test_a_chore_that_fails_leaves_nothing_in_memory(laptop, logs):
    laptop.home.queues.send("chores", "not a chore")
    laptop.run(1)

    assert "A message failed" in logs.getvalue()
    assert laptop.home.timers.take_postponement("not a chore") is None


def test_a_job_that_nobody_is_to_be_told_of_ends_owing_nothing(laptop):
    laptop.post()
    while laptop.job().active:
        last = laptop.job()
        laptop.host.engine.run_due(lambda work: work())
        laptop.now += 1
    job = laptop.job()
    assert (job.status, job.notices, job.version) == ("succeeded", (), last.version + 1)


def test_a_submit_that_breaks_frees_its_claim_for_other_processes_too(laptop, monkeypatch):
    monkeypatch.setattr(Provider, "outcome_of", lambda *_: 1 / 0)
    laptop.post()
    laptop.host.engine.run_due(lambda work: work())

    with closing(hosting.open_home(Folder(laptop.home.folder.path), laptop.host.config, {})) as other:
        other.folder.clear_leftovers()
        job = hosting.Host(other, laptop.host.config, print).services.jobs.require(laptop.job().id)
    assert (job.status, job.leased(laptop.now)) == ("submitting", False)


def test_a_home_that_is_closed_during_a_submit_stores_the_answer_and_then_lets_go(laptop):
    accepted = laptop.provider.dialect.accepted
    laptop.provider.dialect.accepted = lambda *arguments: laptop.home.close() or accepted(*arguments)
    laptop.post()
    engine = threading.Thread(target=laptop.host.engine.run_due, args=(lambda work: work(),), daemon=True)
    engine.start()
    engine.join(30)

    with closing(hosting.open_home(Folder(laptop.home.folder.path), laptop.host.config, {})) as other:
        job = hosting.Host(other, laptop.host.config, print).services.jobs.require(job_id("admin", "a"))
        assert job.provider_job_id == laptop.provider.ledger[0].provider_job_id
        assert not other.folder.has_another("process")
    with pytest.raises(Stalled, match="stopping"), laptop.home.hold_claim():
        pass


def test_only_a_poll_that_brings_no_news_is_not_forced_to_the_disk(laptop):
    database, seen = laptop.home.database, []
    write = database.write

    def write_and_note(change, *, durable=True):
        before, result = laptop.job(), write(change, durable=durable)
        if (job := laptop.job()) != before:
            [(synchronous,)] = database._writer.execute("PRAGMA synchronous")
            seen.append((job.status, job.result.links is not None, synchronous == 2))
        return result

    database.write = write_and_note
    laptop.provider.duration_seconds = 10
    laptop.post()
    laptop.run(60)
    assert [it for it, _ in groupby(seen)] == [
        ("queued", False, True),
        ("submitting", False, True),
        ("running", False, True),
        ("running", False, False),
        ("running", True, True),
        ("succeeded", False, True),
    ]
