"""`payonce mcp`, through the SDK's own client. Charges are counted at the simulated provider."""

import asyncio
import hashlib
import os
import signal
import subprocess
import uuid
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from payonce.core import money
from payonce_client import AsyncClient, transport
from payonce_tools.agents.budget import AgentBudget
from payonce_tools.agents.shared_folder import SharedFolder
from payonce_tools.agents.tools import Tools
from payonce_tools.simulator import Canned, Simulator
from tests.samples import media
from tests.stack.command_line import PAYONCE, environment, run
from tests.stack.driver import SELFIE, Driver, on_both_homes
from tests.stack.relay import Relay

DRAW = """
[presets.draw]
title = "Draw a picture"
provider = "replicate"
endpoint = "acme/image"
input = { prompt = "{{prompt}}", steps = "{{steps}}", style = "{{style}}", image = "{{image}}" }
params.prompt = { type = "string", max_length = 200 }
params.steps = { type = "integer", default = 4, min = 1, max = 8 }
params.style = { type = "string", choices = ["ink", "oil"], optional = true }
params.image = { type = "file", optional = true }
estimate_usd = 0.40
"""
TOML = f"""{SELFIE}estimate_usd = 0.05
{DRAW}
[presets.unpriced]
provider = "selfie"
input = {{ type = "color_analysis" }}
[presets.twice]
params.prompt = {{ type = "string" }}
steps = [
  {{ name = "a", preset = "draw", params = {{ prompt = "{{{{prompt}}}}" }} }},
  {{ name = "b", preset = "draw", params = {{ prompt = "{{{{prompt}}}}", image = "{{{{a.file}}}}" }} }},
]
[presets.stubborn]
provider = "sume"
input = {{ model = "m", prompt = "{{{{prompt}}}}" }}
params.prompt = {{ type = "string" }}
estimate_usd = 0.50
on_unconfirmed = {{ resubmit_after_seconds = 600, max_resubmits = 1 }}
"""


@pytest.fixture(scope="module")
def stack():
    with Driver(TOML) as driver:
        yield driver


class Agent:
    def __init__(self, session):
        self.session = session

    async def __call__(self, tool, on_progress=None, **arguments):
        result = await self.session.call_tool(tool, arguments, progress_callback=on_progress)
        assert result.is_error == ("error" in result.structured_content)
        return result.structured_content

    async def draw(self, prompt, **more):
        return await self("run_draw", params={"prompt": prompt}, **more)


class Desk:
    """One user's machine, and a key of their own."""

    def __init__(self, stack, tmp_path):
        self.stack, self.key = stack, stack.new_key(f"agent-{uuid.uuid4().hex}")
        self.ledger, self.folder = tmp_path / "state/budget.json", tmp_path / "shared"
        self.folder.mkdir()
        self._before = {name: len(it.ledger) for name, it in stack.simulators.items()}

    @property
    def charges(self):
        return [it for name, sim in self.stack.simulators.items() for it in sim.ledger[self._before[name] :]]

    @asynccontextmanager
    async def agent(self, max_usd="100", *, url=None, with_folder=True, only=()):
        import mcp  # This import takes a second, which only these tests should pay.

        from payonce_tools.agents import server

        client = AsyncClient(url or self.stack.api_url, self.key)
        budget = AgentBudget(client.blocking, "default", money.to_micros(max_usd), self.ledger)
        folder = SharedFolder(self.folder, (self.folder / "data",)) if with_folder else None
        async with mcp.Client(
            server.build(Tools(client.blocking, "default", budget, folder, only), client)
        ) as session:
            yield Agent(session)


@pytest.fixture
def desk(stack, tmp_path):
    return Desk(stack, tmp_path)


pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("short_pauses")]


@pytest.fixture
def anyio_backend():
    return "asyncio"


def code(result):
    return result.get("error", {}).get("code")


async def test_an_agents_wait_ends_at_a_pick_which_is_left_to_a_person(deploy, tmp_path):
    desk = Desk(deploy(TOML.replace('name = "a",', 'name = "a", takes = 2,')), tmp_path)
    async with desk.agent("0.80") as agent:
        job = await agent("run_twice", params={"prompt": "a"})
        assert (job["waiting_for"], "payonce pick" in job["next"], len(desk.charges)) == ("pick", True, 2)

        run(f"pick {job['takes'][0]['job_id']} --yes", desk.stack)
        assert ((await agent("wait", job_id=job["job_id"]))["status"], len(desk.charges)) == ("succeeded", 3)


async def test_presets_are_typed_tools_and_none_resubmits_erases_or_takes_a_budget(desk):
    async with desk.agent() as agent:
        tools = {it.name: it.input_schema for it in (await agent.session.list_tools()).tools}
        for wrong in (
            {"params": {"prompt": "a", "steps": 9}},
            {"params": {"prompt": "a"}, "max_usd": 99},
            {},
        ):
            assert code(await agent("run_draw", **wrong)) == "invalid_arguments"
        assert code(await agent("retry", job_id="job_1")) == "unknown_tool"

    assert set(tools) == {
        "run_colors",
        "run_draw",
        "run_twice",
        "run_stubborn",
        "run_unpriced",
        "price",
        "wait",
        "find",
        "fetch",
    }
    params = tools["run_draw"]["properties"]["params"]
    assert params["properties"]["steps"] == {"type": "integer", "default": 4, "minimum": 1, "maximum": 8}
    assert (params["required"], params["properties"]["style"]["enum"]) == (["prompt"], ["ink", "oil"])
    assert (tools["run_colors"]["required"], desk.charges) == (["file"], [])


async def test_only_what_was_given_at_the_start_is_offered(desk):
    async with desk.agent(with_folder=False, only=["colors"]) as agent:
        assert [it.name for it in (await agent.session.list_tools()).tools] == [
            "run_colors",
            "price",
            "wait",
            "find",
        ]
        assert code(await agent.draw("a fox")) == "unknown_tool"
        assert code(await agent("run_colors", file=__file__)) == "no_folder"


@on_both_homes
async def test_a_repeat_is_the_same_job_and_another_take_is_asked_for_by_name(deploy, tmp_path):
    desk = Desk(deploy(DRAW), tmp_path)
    async with desk.agent("1") as agent:
        spellings = [{}, {"steps": 4}, {"steps": 4.0, "style": None}]
        jobs = await asyncio.gather(*(agent("run_draw", params={"prompt": "fox", **it}) for it in spellings))
        assert ({it["status"] for it in jobs}, len(desk.charges)) == ({"succeeded"}, 1)
        takes = [await agent.draw("fox", take="2") for _ in range(2)]
        assert ([it["created"] for it in takes], len(desk.charges)) == ([True, False], 2)

        found = await agent("find", words="fox")
        (path,) = (await agent("fetch", job_id=found["jobs"][0]["job_id"]))["paths"]
    assert [it["take"] for it in found["jobs"]] == ["2", None]
    assert (desk.folder / path).read_bytes() == desk.stack.provider.result_of().data


async def test_a_job_that_failed_or_is_in_doubt_is_not_sent_again(desk):
    (desk.folder / "me.jpg").write_bytes(media.IMAGE.data)
    async with desk.agent() as agent:
        for word, status in [("[drop]", "unconfirmed"), ("[fail]", "failed")] * 2:
            result = await agent("run_colors", file="me.jpg", params={"lang": word})
            assert (result["status"], bool(code(result))) == (status, True)
    assert len(desk.charges) == 2


async def test_the_budget_holds_among_servers_at_once_after_a_restart_and_without_its_file(desk):
    async with desk.agent("1.30") as one, desk.agent("1.30") as other:
        results = await asyncio.gather(*((one, other)[it % 2].draw(f"fox {it}") for it in range(8)))
    assert sorted(map(str, map(code, results))) == ["None"] * 3 + ["over_budget"] * 5
    paid = next(f"fox {index}" for index, it in enumerate(results) if not code(it))

    for _ in range(2):
        async with desk.agent("1.30") as agent:
            assert code(await agent.draw(paid, take="again")) == "over_budget"
            assert (await agent.draw(paid))["status"] == "succeeded"
            assert (await agent("price", preset="draw"))["budget"]["left_usd"] == "0.10"
        desk.ledger.unlink()
    assert len(desk.charges) == 3


async def test_a_job_holds_the_most_that_it_could_cost_until_it_has_ended(desk):
    async def used():
        return (await agent("price", preset="draw"))["budget"]["used_usd"]

    async with desk.agent("0.99") as agent:
        assert code(await agent("run_stubborn", params={"prompt": "a"})) == "over_budget"
    async with desk.agent("2") as agent:
        job = await agent("run_stubborn", params={"prompt": "[slow]"}, wait_seconds=0)
        assert await used() == "1.00"
        while not desk.charges:
            await asyncio.sleep(0.02)
        desk.stack.simulators["sume"].finish()
        assert (await agent("wait", job_id=job["job_id"]))["cost_usd"] == await used() == "0.40"
        assert (await agent("run_twice", params={"prompt": "a"}))["status"] == "succeeded"
        assert await used() == "1.20"
        desk.ledger.unlink()
        assert await used() == "1.20"


async def test_an_unknown_price_a_refusal_and_a_damaged_file_pay_nothing(desk):
    (desk.folder / "me.jpg").write_bytes(media.IMAGE.data)
    async with desk.agent("100") as agent:
        assert code(await agent("run_unpriced")) == "unknown_cost"
        assert code(await agent("run_draw", params={"prompt": "a", "image": "job:job_0"})) == "job_not_found"
        assert (await agent("price", preset="unpriced")) == {
            "estimate_usd": None,
            "most_usd": None,
            "budget": {"max_usd": "100.00", "used_usd": "0.00", "left_usd": "100.00"},
        }
        desk.ledger.write_text("[{")
        assert code(await agent.draw("a")) == "damaged_budget"
    assert desk.charges == []


async def test_a_submit_that_got_no_answer_stays_counted_and_once(desk, monkeypatch):
    monkeypatch.setattr(transport, "ATTEMPTS", 1)
    relay, lost = Relay(desk.stack.api_url), []

    def pass_on(request, usual=relay._pass_on):
        if (request.method, request.url.endswith("/v1/jobs"), lost) == ("POST", True, []):
            lost.append(request)
            return Canned(504).reply()
        return usual(request)

    relay._pass_on = pass_on
    async with desk.agent("0.50", url=relay.url) as agent:
        assert code(await agent.draw("a")) == "http_504"
        assert code(await agent.draw("b")) == "over_budget"
        assert (await agent.draw("a"))["status"] == "succeeded"
    relay.stop()


async def test_no_file_outside_the_folder_is_read_or_written(desk, tmp_path):
    inside, outside = desk.folder, tmp_path / "outside"
    for path in (outside / "a.jpg", inside / "me.jpg", inside / ".env/a.jpg", inside / "data/a.jpg"):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(media.IMAGE.data)
    (inside / "link.jpg").symlink_to(outside / "a.jpg")
    (inside / "door").symlink_to(outside)
    (inside / "trap").mkdir()
    (inside / "trap/image-1.jpg").symlink_to(outside / "new.jpg")
    (inside / "mine").mkdir()
    (inside / "mine/image-1.jpg").write_bytes(b"mine")
    os.mkfifo(inside / "pipe")

    async with desk.agent() as agent:
        for name in (
            "../outside/a.jpg",
            str(outside / "a.jpg"),
            "link.jpg",
            "door/a.jpg",
            ".env/a.jpg",
            "data/a.jpg",
            "\0",
        ):
            assert code(await agent("run_colors", file=name)) == "outside_folder", name
            assert code(await agent("run_draw", params={"prompt": "a", "image": name})) == "outside_folder"
        assert code(await agent("run_colors", file="pipe")) == "not_a_file"
        job = await agent("run_colors", file="me.jpg")
        assert [it["job_id"] for it in (await agent("find", words="me.jpg"))["jobs"]] == [job["job_id"]]
        for name in ("..", str(outside), "door", "door/new", "trap", ".payonce", "data"):
            assert code(await agent("fetch", job_id=job["job_id"], to=name)) == "outside_folder", name
        assert code(await agent("fetch", job_id=job["job_id"], to="mine")) == "file_exists"

    assert job["output"]["input_sha256"] == hashlib.sha256(media.IMAGE.data).hexdigest()
    assert (os.listdir(outside), len(desk.charges)) == (["a.jpg"], 1)


async def test_a_wait_is_bounded_and_reports_progress(desk, monkeypatch):
    monkeypatch.setattr("payonce_tools.agents.server._BEAT_SECONDS", 0.05)
    monkeypatch.setattr(desk.stack.simulators["replicate"], "duration_seconds", 100_000)
    reports = []

    async def note(progress, total, message):
        reports.append((progress, message))

    async with desk.agent() as agent:
        job = await agent.draw("a", wait_seconds=0.5, on_progress=note)
        assert code(await agent("wait", job_id=job["job_id"], wait_seconds=3600)) == "invalid_arguments"
    desk.stack.simulators["replicate"].finish()
    assert job["status"] in ("queued", "submitting", "running")
    assert len({progress for progress, _ in reports}) == len(reports) > 1
    assert reports == sorted(reports)
    assert all(job["job_id"] in message for _, message in reports)


async def test_the_command_runs_jobs_with_no_server_and_keeps_its_budget_in_the_data_folder(tmp_path):
    import mcp

    run(f"init --local {tmp_path}")
    with Simulator("replicate", one_origin=True, duration_seconds=0) as provider:
        table = f'[providers.replicate]\nbase_url = "{provider.base_url}"\ninterval_seconds = 1\n'
        (tmp_path / "payonce.toml").write_text(table + DRAW)
        arguments = [
            *PAYONCE[1:],
            "mcp",
            "--max-usd",
            "0.5",
            "--data",
            str(tmp_path),
            "--folder",
            str(tmp_path),
        ]
        env = environment(REPLICATE_API_KEY=provider.api_key)
        async with mcp.Client(
            mcp.StdioServerParameters(command=PAYONCE[0], args=arguments, env=env)
        ) as session:
            agent = Agent(session)
            job = await agent.draw("a fox")
            (path,) = (await agent("fetch", job_id=job["job_id"], to="out"))["paths"]
            assert code(await agent.draw("a hen")) == "over_budget"

    assert (path, len(provider.ledger)) == (str(tmp_path.resolve() / "out/image-1.jpg"), 1)
    assert (tmp_path / ".payonce/budgets/default.json").exists()


async def test_with_no_flag_an_agent_has_five_dollars_and_is_told_when_a_job_is_outdated(deploy, tmp_path):
    import mcp

    stack = deploy(DRAW.replace("0.40", "3") + "[providers.replicate]")
    env = environment(stack, XDG_CONFIG_HOME=str(tmp_path))
    async with mcp.Client(
        mcp.StdioServerParameters(command=PAYONCE[0], args=[*PAYONCE[1:], "mcp"], env=env)
    ) as session:
        agent = Agent(session)
        first = await agent.draw("a fox")
        presets = {"draw": replace(stack.services.config.presets["draw"], endpoint="acme/newer")}
        stack.host.reconfigure(replace(stack.services.config, presets=presets))

        again = await agent.draw("a fox")
        assert (again["job_id"], again["outdated"], "outdated" in first) == (first["job_id"], True, False)
        assert code(await agent.draw("a fox", take="2")) == "over_budget"
    assert len(stack.provider.ledger) == 1


def test_under_nohup_a_hang_up_does_not_stop_the_command(stack):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["nohup", *PAYONCE, "mcp"], env=environment(stack), **pipes) as command:

        def answers():
            command.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
            command.stdin.flush()
            return bool(command.stdout.readline())

        assert answers()
        command.send_signal(signal.SIGHUP)
        assert answers()
        command.terminate()
        assert command.wait() == 128 + signal.SIGTERM
