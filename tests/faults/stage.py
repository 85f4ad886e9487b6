"""A world with one provider, a user who tries again after a server error, and an auditor watching."""

import hashlib
from functools import cache

from payonce.core import limits, owners
from payonce.core.job import job_id
from payonce.homes.interfaces import Delete
from payonce.jobs import inputs
from payonce.store.jobs import job_key
from tests.faults.auditor import Auditor
from tests.world import World
from tests.world.world import configure

_OWN_KEYED_API = """
[providers.keyed.submit]
path = "/tasks"
id = "id"
idempotency_header = "Idempotency-Key"
[providers.keyed.poll]
path = "/tasks/{id}"
state = "status"
running = ["pending"]
succeeded = ["done"]
failed = ["failed"]
files = "url"
"""
# Each kind of provider is named after what it has to settle a lost reply with. The values are a provider
# of that kind, and an endpoint.
KINDS = {
    "everything": ("sume", "videos"),
    "keys": ("keyed", None),
    "list": ("replicate", "acme/painter"),
    "webhook": ("fal", "acme/painter"),
    "nothing": ("luma", "generations"),
    "erasing cancel": ("runway", "text_to_video"),
}
ESTIMATE_USD = "0.50"
_PHOTO = b"a photo"
_PHOTO_HASH = hashlib.sha256(_PHOTO).hexdigest()


@cache
def _config(kind, settings):
    name, endpoint = KINDS[kind]
    route = f'endpoint = "{endpoint}"' if endpoint else ""
    return configure(f"""
        [providers.{name}]
        estimate_usd = "{ESTIMATE_USD}"
        learn = false
        {settings}
        {_OWN_KEYED_API if kind == "keys" else ""}
        [presets.text]
        provider = "{name}"
        {route}
        input = {{ prompt = "{{{{prompt}}}}" }}
        params.prompt = {{ type = "string" }}
        [presets.photo]
        provider = "{name}"
        {route}
        input = {{ image = "{{{{file_url}}}}" }}
        keep_uploads_hours = 0
        [presets.captioned]
        provider = "{name}"
        {route}
        input = {{ image = "{{{{file_url}}}}", prompt = "{{{{prompt}}}}" }}
        params.prompt = {{ type = "string" }}
        keep_uploads_hours = 0
    """)


def id_of(mark):
    return job_id(owners.ADMIN, mark)


class Stage(World):
    """A world for faults, where a mark such as `mark1` in each job's input ties its charges to it."""

    def __init__(self, kind, settings="", **options):
        super().__init__(_config(kind, settings), **options)
        (self.name,) = self.simulators
        self.kind, self._keys_given = kind, set()
        self.provider.hint = 10
        if kind == "list":
            self.provider.webhooks = "off"
        self.auditor = Auditor(self)

    def body(self, mark, words="", **more):
        return {"preset": "text", "params": {"prompt": f"{mark} {words}"}, **more}

    def create(self, mark, words="", **more):
        reply = self.insist("POST", "/v1/jobs", self.body(mark, words, **more), {"Idempotency-Key": mark})
        assert reply.status in (200, 202), reply

    def act(self, mark, action, **body):
        if action == "retry" or body.get("resubmit"):
            body["attempt"] = self.job_of(mark).attempt.number
            self.auditor.asked_to_pay[mark].add(body["attempt"] + 1)
        return self.insist("POST", f"/v1/jobs/{id_of(mark)}/{action}", body)

    def pay_under_key(self, mark, key):
        """Retries or resubmits under an idempotency key, with no `attempt`.

        However often it is sent, the key asks for one attempt.
        """
        if (mark, key) not in self._keys_given:
            self._keys_given.add((mark, key))
            self.auditor.keys_to_spend[mark] += 1
        action, body = ("resolve", {"resubmit": True}) if self.job_of(mark).needs_attention else ("retry", {})
        return self.insist("POST", f"/v1/jobs/{id_of(mark)}/{action}", body, {"Idempotency-Key": key})

    def with_photo(self, mark, words=""):
        """Returns a request with a file.

        All such requests share one upload, since their bytes are the same.
        """
        form = self.insist("POST", "/v1/uploads", {"content_type": "image/jpeg", "sha256": _PHOTO_HASH}).json
        if not form["uploaded"]:
            self.put_file(inputs.upload_key(owners.ADMIN, form["upload_id"]), _PHOTO)
        return {
            "preset": "captioned",
            "upload_id": form["upload_id"],
            "params": {"prompt": f"{mark} {words}"},
        }

    def begin_elsewhere(self, mark, words="", *, by):
        """Pays for a job as the caller's old poller did, and gives the request that takes it over."""
        endpoint, sent = KINDS[self.kind][1], {"model": "m", "prompt": f"{mark} {words}"}
        provider, key = self.services.provider(self.name), f"old-{len(self.provider.ledger)}"
        self.auditor.charges_of(mark)
        prepared = provider.prepare(endpoint, sent, key=key, webhook_url=None)
        paid = len(self.provider.ledger)
        provider.send(prepared, endpoint, self.services.credentials(self.name))
        if len(self.provider.ledger) == paid:
            return None
        found = self.auditor.begun_elsewhere[mark] = self.provider.ledger[-1].provider_job_id
        known = {"provider_job_id": found} if by == "id" else {"provider_idempotency_key": key}
        return {"provider": self.name, "endpoint": endpoint, "input": sent, **known}

    def forget_keys_early(self):
        """Has the provider forget keys early, as it seems to if a send is slow and the clocks disagree."""
        window = self.config.provider(self.name).description.resend_window_seconds
        self.provider.key_lifetime_seconds = window - 70

    def expire(self, mark):
        """Deletes the job as DynamoDB would long after its last chore. Returns False if it is too soon."""
        job = self.job_of(mark)
        if not (job and job.terminal) or self.auditor.owed(job) or self.sqs.pending:
            return False
        self.services.table.write(Delete(job_key(job.id)))
        for charge in self.provider.ledger:
            if mark in str(charge.body):
                self.provider.books.by_key.pop(charge.idempotency_key, None)
        self.auditor.forget(mark)
        self._keys_given = {it for it in self._keys_given if it[0] != mark}
        self.clock.spend(10)
        return True

    def job_of(self, mark):
        return self.auditor.jobs.get(mark)

    def charges_of(self, mark):
        return [charge.provider_job_id for charge, _ in self.auditor.charges_of(mark)]

    def reaches(self, mark, *statuses):
        """Runs until the job has one of these. A fault may stop it at some other status instead."""

        def stopped():
            job = self.job_of(mark)
            return job and (job.status in statuses or not job.active)

        assert self.clock.run_until(stopped, 3 * 3600), self.job_of(mark)
        return self.job_of(mark).status in statuses

    def twin(self, call):
        """Delivers the call's event again, as Lambda, SQS or a client may."""
        self._invoke_and_forget(call.function, call.event)

    def settle(self):
        """Lets the retries and the sweeper finish, and then checks every promise."""
        chores = limits.QUEUES["chores"]  # Each crash hides a message for the whole visibility timeout.
        for _ in range(60 + chores.receives * chores.visibility_seconds // 60):
            self.auditor.check_now()
            if not (owed := self.auditor.unrest()):
                return self.auditor.check_at_rest()
            self.clock.run_for(60)
        raise AssertionError(f"It never came to rest: {owed}")
