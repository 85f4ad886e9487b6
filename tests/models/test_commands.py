"""`payonce models` and `payonce presets add`."""

import codecs
import hashlib

import pytest
import replicate
from openrouter import OpenRouter

from payonce.config.load import load_config
from payonce.homes.embedded.secrets import variable
from payonce_client import Client, Refused
from payonce_tools.simulator import Simulator
from tests.models.shelf import FAL, IMAGE, UPSCALER, VIDEO
from tests.samples import media
from tests.stack.command_line import run, run_json
from tests.stack.driver import SUME, on_both_homes

ADD = f"presets add hero --provider fal --endpoint {IMAGE}"


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "payonce.toml"


@pytest.fixture
def project(config, monkeypatch, short_pauses):
    """Runs `init`, and points the provider at its simulator."""
    started = []

    def start(provider):
        started.append(simulator := Simulator(provider, duration_seconds=0, one_origin=True).start())
        run(f"init --local --provider {provider}")
        table = f"[providers.{provider}]\n"
        pointed = f'{table}base_url = "{simulator.base_url}"\nfirst_wait_seconds = 1\n'
        config.write_text(config.read_text().replace(table, pointed))
        monkeypatch.setenv(variable(provider), simulator.api_key)
        return simulator

    yield start
    for simulator in started:
        simulator.stop()


@pytest.mark.parametrize(("provider", "usd"), [("fal", "0.80"), ("replicate", None), ("openrouter", "0.80")])
def test_two_commands_lead_from_init_to_a_result(project, tmp_path, provider, usd):
    simulator = project(provider)
    assert [model["name"] for model in run_json(f"models video --provider {provider}")["models"]] == [VIDEO]
    run(f"presets add clip --provider {provider} --endpoint {VIDEO}")
    job = run_json("submit --preset clip -p prompt=fox -p duration=8 --download out")
    assert (job["status"], job["estimate_usd"]) == ("succeeded", usd)
    assert simulator.result_of().data in [path.read_bytes() for path in tmp_path.glob("out/*/*")]
    (charge,) = simulator.ledger
    assert charge.body.get("input", charge.body)["duration"] == 8


def test_a_model_that_needs_a_version_and_a_file_gets_both(project, tmp_path):
    simulator = project("replicate")
    (tmp_path / "a.jpg").write_bytes(media.IMAGE.data)
    assert "-p image_url=FILE" in run(f"presets add big --provider replicate --endpoint {UPSCALER}").stderr
    run("submit --preset big -p image_url=a.jpg --wait")
    assert simulator.ledger[0].body["version"] == hashlib.sha256(UPSCALER.encode()).hexdigest()
    assert "fit their models' schemas: big" in run("doctor").output


def test_doctor_passes_a_new_preset_whose_model_excludes_its_bounds(project):
    fields = project("fal").models[IMAGE].fields
    fields["strength"] = {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}
    run(ADD)
    assert "fit their models' schemas: hero" in run("doctor").output
    assert "must be more than 0" in run("submit --preset hero -p prompt=fox -p strength=0", exits=1).output


def test_many_choices_are_shortened_on_the_screen_only(project, config):
    languages = [f"language-{number}" for number in range(200)]
    project("fal").models[IMAGE].fields["language"] = {"type": "string", "enum": languages}
    assert "language-199" not in run(ADD).output
    assert list(load_config(config).presets["hero"].params["language"].choices) == languages


def test_a_url_for_a_file_param_is_not_taken_for_a_path(project):
    project("fal")
    run(ADD.replace(IMAGE, UPSCALER))
    shown = run("submit --preset hero -p image_url=https://example.com/a.png", exits=2).output
    assert "not a URL" in shown


@pytest.mark.parametrize(
    "before",
    [
        b"",
        b"# no line break at the end\n[providers.fal] # caf\xc3\xa9",
        codecs.BOM_UTF8 + b"[providers.fal]\r\n  # indented\r\n",
        codecs.BOM_UTF16_BE + "[providers.fal]\r\n".encode("utf-16-be"),
        codecs.BOM_UTF16_LE + "[providers.fal]\r\n".encode("utf-16-le"),
    ],
)
def test_the_rest_of_the_file_stays_byte_for_byte(deploy, config, before):
    stack, real = deploy(FAL), config.with_name("real.toml")
    real.write_bytes(before)
    real.chmod(0o640)
    config.symlink_to(real)
    run(ADD, stack)
    run(ADD.replace("hero", "second"), stack)
    after, loaded = real.read_bytes(), load_config(config)
    assert after.startswith(before)
    assert after.count(b"\r") == (after.count(b"\n") if b"\r" in before else 0)
    assert (config.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert list(loaded.presets) == ["hero", "second"]
    assert [(price.usd, price.from_catalog) for price in loaded.prices["fal"]] == [("0.04", True)]


@pytest.mark.parametrize(
    ("before", "line", "message"),
    [
        (FAL, ADD.replace(IMAGE, "no/such"), "has no model 'no/such'"),
        (FAL, ADD.replace(IMAGE, VIDEO), "fal has retired simulated/video"),
        (FAL, ADD.replace("hero", "'a b'"), "a name is up to 64 letters"),
        (FAL, ADD.replace("fal", "sume"), "sume has no [catalog]"),
        ("presets = {}\n", ADD, "written inline"),
        ('[presets.hero]\nprovider = "sume"\ninput = {}\n', ADD, "has a preset hero already"),
    ],
)
def test_what_cannot_be_added_leaves_the_file_alone(deploy, config, before, line, message):
    stack = deploy(FAL + SUME)
    stack.simulators["fal"].models[VIDEO].retired = True
    config.write_text(before)
    assert message in run(line, stack, exits=1).output
    assert config.read_text() == before


def test_a_built_in_that_the_config_lacks_is_not_called_and_the_error_says_what_to_do(monkeypatch, config):
    for name in ("FAL_API_KEY", "FAL_KEY"):
        monkeypatch.delenv(name, raising=False)
    run("init --local")
    assert "add [providers.fal] to that file" in run("models --provider fal", exits=1).output
    config.write_text(FAL)
    assert "fal has no provider key" in run("models --provider fal", exits=1).output


def test_a_vendors_text_cannot_drive_the_terminal(deploy, config):
    stack = deploy(FAL)
    model = stack.simulators["fal"].models[IMAGE]
    model.summary = model.unit = "\x1b[2J[bold]" + stack.simulators["fal"].api_key
    config.write_text(FAL)
    for shown in (run("models --provider fal", stack).output, run(ADD, stack).output):
        assert "\\x1b[2J[bold]" in shown
        assert "\x1b" not in shown
        assert stack.simulators["fal"].api_key not in shown


@on_both_homes
def test_the_python_client_reads_the_catalogue(deploy):
    stack = deploy(FAL)
    client = Client(stack.api_url, stack.api_key)
    assert [model.name for model in client.models("fal", "text-to image").models] == [IMAGE]
    model = client.model("fal", UPSCALER)
    assert (model.rates, model.prices) == ({"compute seconds": "0.0005"}, ())
    assert model.schema["properties"]["image_url"]["format"] == "uri"
    with pytest.raises(Refused, match="has no model"):
        client.model("fal", "../account")


def test_the_vendors_own_sdks_read_the_simulated_catalogues(deploy):
    simulators = deploy("[providers.replicate]\n[providers.openrouter]\n").simulators
    simulator = simulators["replicate"]
    models = replicate.Client(simulator.api_key, base_url=simulator.base_url).models
    model = models.get(VIDEO)
    assert model.versions.get(model.latest_version.id).openapi_schema["components"]["schemas"]["Input"]
    assert VIDEO in [listed.id for listed in models.list().results]
    simulator = simulators["openrouter"]
    with OpenRouter(api_key=simulator.api_key, server_url=simulator.base_url) as client:
        (listed,) = client.video_generation.list_videos_models().data
    assert (listed.id, listed.supported_durations) == (VIDEO, [4, 8])
