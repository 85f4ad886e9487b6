import queue
import tomllib

import pytest
import requests
from msgspec.structs import replace

from payonce.config.load import parse_config
from payonce.core.clock import Clock
from payonce.core.outcomes import Accepted, Unknown
from payonce.providers.engine import Provider
from payonce_tools.dev import providers
from payonce_tools.simulator import CannotSimulate, Simulator, Truncate, loopback, simulator_for
from tests.providers.rig import HOOK, Rig, describe, parse

OWN = """
base_url = "https://api.simulator.invalid"
auth = { header = "x-api-key" }
cost_unit_usd = "0.001"
[submit]
path = "/api?action=create"
root = "response"
id = "tasks[0].uid"
rejected = "code != `0`"
idempotency_header = "X-Request-Id"
[poll]
method = "POST"
path = "/api?action=query"
body = "{uids: [id]}"
state = "task.phase || phase"
running = [0, 1]
succeeded = [2]
failed = [3]
transient = "code != `0`"
progress = "task.percent"
progress_scale = 100
error_message = "task.why"
[result]
path = "/api/{id}/result"
output = "result"
files = "result.videos[*].href"
cost = "bill.mills"
[cancel]
method = "DELETE"
path = "/api/{id}"
confirmed = "stopped == `true`"
"""


def test_a_users_own_description_is_simulated_from_its_field_paths():
    rig = Rig("own", description=parse("own", tomllib.loads(OWN)))
    handle = rig.running()
    assert rig.running() == handle
    rig.time += 10
    assert rig.read(handle).progress == 0.5
    rig.time += 10
    reading = rig.read(handle)
    assert (reading.state, reading.cost_usd) == ("succeeded", "0.40")
    assert reading.files[0].url.endswith(".mp4")
    assert rig.read(rig.ended("[fail]", key="2")).state == "failed"
    assert rig.send(rig.prepare("[reject]", key="3")).kind == "input"
    assert rig.cancel(rig.running(key="4")).outcome == "confirmed"


def test_a_description_that_cannot_be_simulated_names_the_key():
    description = describe("selfie")
    description = replace(description, poll=replace(description.poll, files="items[?kind == 'a'].url"))
    with pytest.raises(CannotSimulate, match=r"providers\.own\.poll\.files: cannot be simulated"):
        simulator_for("own", description)
    built_in = parse_config({"providers": {"sume": {}}}).provider("sume").description
    assert simulator_for("sume", built_in).kind == "sume"


def test_the_selfie_provider_fetches_the_photo_and_refuses_a_dead_link():
    with Rig("selfie", sockets=True) as rig, Rig("sume", sockets=True) as host:
        link = host.read(host.ended()).files[0].url
        report = rig.read(rig.ended(imageUrl=link)).output
        assert report["input_bytes"] == len(host.sim.result_of().data)
        assert report["input_sha256"] == host.sim.result_of().sha256
        assert rig.send(rig.prepare(imageUrl=f"{host.sim.files_url}/none/a.jpg")).kind == "input"
        assert len(rig.sim.ledger) == 1


def test_the_simulator_calls_nothing_but_loopback(monkeypatch):
    attempts = []

    def resolve(*address):
        attempts.append(address)
        raise OSError

    monkeypatch.setattr("socket.getaddrinfo", resolve)
    assert loopback.measure("http://photos.invalid/a.jpg") == {}
    assert loopback.post("http://hooks.invalid/", {}, b"") is None
    assert attempts == []


def test_links_expire_and_downloads_break_on_demand():
    with Rig("sume", sockets=True) as rig:
        rig.sim.result_lifetime_seconds = 60
        link = rig.read(rig.ended()).files[0].url
        assert not link.startswith(rig.sim.url + "/")
        rig.sim.inject("download", Truncate())
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            requests.get(link, timeout=10)
        assert requests.get(link, timeout=10).content[4:8] == b"ftyp"
        rig.time += 60
        assert requests.get(link, timeout=10).status_code == 403


def test_drop_loses_one_reply_and_the_ledger_shows_the_charge():
    with Rig("sume", sockets=True) as rig:
        prepared = rig.prepare("a fox [drop]")
        assert isinstance(rig.send(prepared), Unknown)
        assert isinstance(rig.send(prepared), Accepted)
        (charge,) = requests.get(f"{rig.sim.url}/_ledger", timeout=10).json()["charges"]
        assert (charge["idempotency_key"], charge["usd"]) == ("key-1", "0.40")


def test_a_provider_that_ignores_keys_charges_for_each_submit():
    rig = Rig("sume")
    rig.sim.honours_keys = False
    assert rig.running() != rig.running()
    assert len(rig.sim.ledger) == 2


def test_unfinished_jobs_follow_the_clock():
    rig = Rig("luma")
    rig.running(), rig.running(), rig.running("[slow]")
    rig.time += 20
    rig.running()
    assert (rig.sim.unfinished, rig.sim.peak_unfinished) == (2, 3)


def test_a_webhook_comes_by_itself_when_the_job_ends():
    with Rig("sume", sockets=True) as rig:
        calls = queue.Queue()
        rig.sim.webhooks, rig.sim.post_webhook = "normal", lambda url, headers, body: calls.put(body)
        handle = rig.running(webhook_url=HOOK)
        assert calls.empty()
        rig.time += 20
        assert rig.provider.webhook_job_id(calls.get(timeout=10), rig.credentials) == handle.id


def test_an_early_webhook_comes_before_the_submit_reply_and_again_after():
    rig, calls = Rig("sume"), []
    rig.sim.webhooks, rig.sim.post_webhook = "early", lambda url, headers, body: calls.append(body)
    rig.running(webhook_url=HOOK)
    assert len(calls) == 1
    assert b"job.completed" in calls[0]
    assert rig.sim.deliver_webhooks() == 1


def test_a_misspelt_kind_or_route_is_an_error():
    with pytest.raises(ValueError, match=r"There are: .*sume"):
        Simulator("suem")
    with pytest.raises(ValueError, match="routes"):
        Simulator("sume").inject("status", Truncate())


def test_a_simulated_provider_keeps_none_of_its_real_hosts():
    own = tomllib.loads(OWN)
    del own["base_url"]
    own["upload"] = {"base_url": "https://files.example", "path": "/f", "field": "f", "value": "id"}
    found = providers.set_up({"providers": {"own": own, "fal": {}}}, {}, Clock(1), all_builtins=False)
    for simulator in found.simulators.values():
        simulator.stop()
    own, fal = (found.config.provider(name).description for name in ("own", "fal"))
    assert (own.upload.base_url, fal.upload.base_url, fal.webhook.base_url) == (None, None, None)


@pytest.mark.parametrize(
    ("kind", "endpoint", "input", "usd"),
    [
        ("sume", None, {"model": "seedance-2.5", "resolution": "480p", "duration": 8}, "0.83"),
        ("sume", None, {"model": "seedance-2.5", "prompt": "[fail]"}, "0.00"),
        ("sume", None, {"model": "unlisted"}, "0.40"),
        ("runway", "text_to_video", {"model": "gen4.5", "duration": 2}, "0.24"),
        ("runway", "text_to_video", {"model": "gen4.5", "promptText": "[fail]"}, "0.00"),
        ("replicate", "black-forest-labs/flux-schnell", {"num_outputs": 2}, "0.006"),
        ("xai", None, {"model": "grok-imagine-video", "duration": 2}, "0.10"),
    ],
)
def test_a_rehearsal_bills_the_list_price_and_its_ledger_agrees_with_the_job(kind, endpoint, input, usd):
    found = providers.set_up({"providers": {kind: {}}}, {}, Clock(1), all_builtins=False, list_prices=True)
    simulator, credentials = found.simulators[kind], found.credentials[kind]
    provider = Provider(kind, found.config.provider(kind).description)
    try:
        prepared = provider.prepare(endpoint, input, key="key", webhook_url=None)
        handle = provider.send(prepared, endpoint, credentials).handle
        simulator.finish()
        (charge,) = requests.get(f"{simulator.url}/_ledger", timeout=10).json()["charges"]
        stated = provider.read(handle, credentials).cost_usd
    finally:
        simulator.stop()
    assert (charge["usd"], stated) == (usd, None if kind == "replicate" else usd)


def test_starting_asks_for_no_name_since_that_can_stall_on_macos(monkeypatch):
    monkeypatch.setattr("socket.gethostbyaddr", lambda address: pytest.fail("It looked up its own name."))
    Simulator("sume").start().stop()
