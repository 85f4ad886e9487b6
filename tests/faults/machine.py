"""People, providers and AWS doing anything in any order, also in the middle of each other's calls."""

import math
from contextlib import suppress
from typing import NamedTuple

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from payonce.core.errors import InternalError, TransientError
from payonce_tools.simulator import Canned, Drop
from tests.faults.stage import KINDS, Stage, id_of
from tests.world import Crash

MARKS = st.sampled_from(["mark1", "mark2", "mark3"])
WORDS = st.sampled_from(["", "", "[fail]", "[busy]", "[reject]"])
WAYS = st.sampled_from(["text", "text", "photo", "take over by id", "take over by key"])
POLLS = st.sampled_from([120, 1])
# These lie around the waits that matter: a back-off, a sweep, an execution's grace and a claim's lease.
SECONDS = st.sampled_from([0.06, 1, 5, 30, 61, 100, 160, 400])
FAULTS = st.sampled_from(
    ["crash_before", "crash_after", "fail_before", "fail_after", "refuse", "conflict", "repeat"]
)
PEOPLE = st.sampled_from(
    ["cancel", "resume", "retry", "resubmit", "abandon", "adopt", "erase", "pay under a key", "whatever fits"]
)
FUNCTIONS = st.sampled_from(
    ["submit", "submit", "poll", "save", "reconcile", "api", "provider_api", "give_up"]
)
INTERRUPTIONS = st.one_of(
    st.tuples(st.just("twin")),
    st.tuples(st.just("pass_time"), SECONDS),
    st.tuples(st.just("person"), MARKS, PEOPLE),
    st.tuples(st.just("webhook"), MARKS),
)
# Most faults fall on calls that hardly matter, so a new job may bring its own for each of Submit's calls.
DURING_SUBMIT = st.lists(st.one_of(st.none(), st.just(("twin",)), FAULTS, INTERRUPTIONS), max_size=6)


class Opening(NamedTuple):
    """A start that takes too many steps for chance to reach it often. The rest of the run is free."""

    kind: str
    way: str = "text"
    words: str = ""
    faults: tuple = ()
    forgets_keys: bool = False
    wishes: tuple = ("resume",)


OPENINGS = {
    "none": None,
    "blind cancel": Opening("erasing cancel", faults=(("poll", Canned(503), 25),), wishes=("cancel",)),
    "refused take-over": Opening(
        "keys", "take over by key", faults=(("submit", Canned(402), 1),), wishes=("whatever fits",)
    ),
    "forgetful provider": Opening("keys", faults=(("submit", Drop(), 25),), forgets_keys=True),
    "webhook, then 404": Opening("webhook", faults=(("submit", Drop(), 1), ("poll", Canned(404), 3))),
    "failed photo": Opening("everything", "photo", "[reject]"),
    "retry under a key": Opening("nothing", words="[reject]", wishes=("pay under a key",) * 2),
}
_FITS = {"gave_up": "resume", "failed": "retry", "unconfirmed": "resubmit", "succeeded": "erase"}

_RUNS = 200


def search(name, *, share=1, **options):
    """Searches random runs that start from the named opening. Half of all runs have no opening."""
    opening = OPENINGS[name]
    runs = math.ceil(share * _RUNS / 2 / (len(OPENINGS) - 1 if opening else 1))
    run_state_machine_as_test(
        seed(name)(lambda: Interleavings(opening)),
        settings=settings(
            max_examples=runs, stateful_step_count=40, suppress_health_check=list(HealthCheck), **options
        ),
    )


class Interleavings(RuleBasedStateMachine):
    def __init__(self, opening):
        super().__init__()
        self.opening, self.stage = opening, None

    @initialize(
        kind=st.sampled_from(list(KINDS)),
        slots=st.sampled_from(["", "max_in_flight = 1", "max_in_flight = 2"]),
        index_lag=st.sampled_from([0, 2]),
        seconds=st.sampled_from([5, 20, 200]),
        first=st.tuples(MARKS, WORDS, POLLS, DURING_SUBMIT, WAYS),
    )
    def deploy(self, kind, slots, index_lag, seconds, first):
        opening = self.opening
        mark, words, polls, traps, way = first
        if opening:
            kind, words, way = opening.kind, opening.words, opening.way
            slots = "" if way.startswith("take over") else slots
        forgets_keys = bool(opening and opening.forgets_keys)
        window = f"resend_window_seconds = {90 if forgets_keys else 600}"
        self.stage = Stage(kind, f"{slots}\nattention_slot_seconds = 300\n{window}", index_lag=index_lag)
        if forgets_keys:
            self.stage.forget_keys_early()
        self.stage.provider.duration_seconds = seconds
        self.stage.outside.hook = self._hook
        self.traps = []  # Each trap has a function, how many of its calls to let by, and what happens then.
        self.submits = []
        self.requests = {}
        self._request(mark, words, polls, way)
        for route, fault, times in opening.faults if opening else ():
            self.break_the_provider(route, fault, times)
        self.post(mark, words, polls, traps, way)
        if opening:
            self.retry_during_clean_up(mark, 0)
            for wish in opening.wishes:
                self.pass_time(5)
                self.person(mark, wish)

    @rule(mark=MARKS, words=WORDS, polls=POLLS, traps=DURING_SUBMIT, way=WAYS)
    def post(self, mark, words, polls, traps, way):
        self.traps += [["submit", skip, what] for skip, what in enumerate(traps) if what]
        self.stage.post_job(mark, self._request(mark, words, polls, way))

    @rule(mark=MARKS)
    def start_execution(self, mark):
        name = f"caller-{len(self.stage.states.executions)}"
        self.stage.start_execution(name, {"idempotency_key": mark, **self._request(mark, "", 120, "text")})

    @rule(seconds=SECONDS)
    def pass_time(self, seconds):
        self.stage.clock.run_for(seconds)

    @rule(function=FUNCTIONS, skip=st.integers(0, 6), fault=FAULTS, times=st.sampled_from([1, 1, 2, 12]))
    def break_calls(self, function, skip, fault, times):
        self.traps += [[function, skip + later, fault] for later in range(times)]

    @rule(function=FUNCTIONS, skip=st.integers(0, 6), interruption=INTERRUPTIONS)
    def interrupt_a_call(self, function, skip, interruption):
        self.traps.append([function, skip, interruption])

    @rule(
        route=st.sampled_from(["submit", "submit", "poll", "download", "list", "cancel"]),
        fault=st.sampled_from(
            [
                Drop(),
                Drop(after_work=False),
                Canned(502, after_work=True),
                Canned(429),
                Canned(402),
                Canned(404),
            ]
        ),
        times=st.sampled_from([1, 1, 3, 25]),
    )
    def break_the_provider(self, route, fault, times):
        self.stage.provider.inject(route, fault, times)

    @rule(back=st.integers(1, 3))
    def submit_again(self, back):
        if len(self.submits) >= back:
            with suppress(Crash, TransientError, InternalError):
                self.stage.invoke("submit", self.submits[-back])

    @rule(mark=MARKS)
    def webhook(self, mark):
        """Sends the webhook of each of the job's attempts, so that some come early, late or repeated."""
        provider = self.stage.provider
        for found in self.stage.charges_of(mark):
            if provider.books.jobs[found].webhook_url:
                provider.send_webhook(found)

    @rule(mark=MARKS)
    def stop_execution(self, mark):
        job, states = self.stage.job_of(mark), self.stage.states
        if job and job.watch.execution in states.running:
            states.end(states.running[job.watch.execution])

    @rule(mark=MARKS, wish=PEOPLE)
    def person(self, mark, wish):
        stage = self.stage
        if (job := stage.job_of(mark)) is None:
            return
        wish = _FITS.get(job.status, "cancel") if wish == "whatever fits" else wish
        if wish == "erase":
            stage.insist("DELETE", f"/v1/jobs/{id_of(mark)}")
        elif wish == "pay under a key":
            stage.pay_under_key(mark, "once")
        elif wish in ("resubmit", "abandon"):
            stage.act(mark, "resolve", **{wish: True})
        elif wish == "adopt":
            for charge, attempt in list(stage.auditor.charges_of(mark)):
                stage.act(mark, "resolve", provider_job_id=charge.provider_job_id, attempt=attempt)
        else:
            stage.act(mark, wish, **({"force": True} if wish == "cancel" else {}))

    @rule(wish=PEOPLE, seconds=SECONDS, times=st.integers(1, 3))
    def keep_asking(self, wish, seconds, times):
        """Repeats a wish for every job, as an impatient person does, or a script that lost its replies."""
        for _ in range(times):
            for mark in list(self.stage.auditor.jobs):
                self.person(mark, wish)
            self.pass_time(seconds)

    @rule(mark=MARKS, skip=st.integers(0, 3))
    def retry_during_clean_up(self, mark, skip):
        self.traps.append(["reconcile, at s3", skip, ("person", mark, "retry")])

    @rule(then_erase=st.booleans())
    def use_expired_keys_again(self, then_erase):
        self.pass_time(400)
        for mark in list(self.stage.auditor.jobs):
            if self.stage.expire(mark):
                del self.requests[mark]
                self.submits.clear()
                self.post(mark, "", 120, [], "text")
                if then_erase:
                    self.pass_time(400)
                    self.person(mark, "erase")

    @invariant()
    def promises_hold(self):
        self.stage.auditor.check_now()

    def teardown(self):
        if self.stage:
            self.promises_hold()  # This comes first, since what follows could hide a broken promise.
            self.stage.clock.run_for(300)  # This springs the traps that are still set.
            self.traps.clear()
            self.stage.provider.clear_faults()
            # A pause would end by itself too, but perhaps only after hours.
            self.stage.insist("POST", f"/v1/providers/{self.stage.name}/continue")
            self.stage.settle()

    def _request(self, mark, words, polls, way):
        if mark not in self.requests:
            more = {"max_polls": polls, "callback_url": "https://shop.example.com/done"}
            self.requests[mark] = (self._unusual(mark, words, way) or self.stage.body(mark, words)) | more
        return self.requests[mark]

    def _unusual(self, mark, words, way):
        stage = self.stage
        if way == "photo":
            return stage.with_photo(mark, words)
        # A job begun elsewhere holds no slot, and a caller's key lasts only while its provider has it.
        if way == "text" or stage.auditor.limit:
            return None
        if way == "take over by id":
            return stage.begin_elsewhere(mark, words, by="id")
        remembers = stage.kind in ("everything", "keys") and stage.provider.key_lifetime_seconds is None
        return stage.begin_elsewhere(mark, words, by="key") if remembers else None

    def _hook(self, call):
        if call.function == "submit" and call.event not in self.submits[-1:]:
            self.submits.append(call.event)
        mine = [
            trap for trap in self.traps if trap[0] in (call.function, f"{call.function}, at {call.service}")
        ]
        for trap in mine:
            trap[1] -= 1
        sprung = [trap for trap in mine if trap[1] < 0]
        self.traps = [trap for trap in self.traps if trap[1] >= 0]
        fault = None
        for _, _, what in sprung:
            if isinstance(what, str):
                fault = what
            elif what[0] == "twin":
                self.stage.twin(call)
            else:
                getattr(self, what[0])(*what[1:])
        return fault
