"""Chat, speech and transcription as jobs: what is saved, what it cost, and what is no success."""

import io
import json
import math
import tomllib
import wave

import pytest

from payonce.config.load import parse_config
from payonce.core import chains
from payonce.core.errors import ConfigError
from payonce.net.transport import HttpReply
from payonce_tools.commands import starter
from payonce_tools.simulator import Canned, answers, media
from tests.providers.rig import Rig
from tests.samples.media import IMAGE as SAMPLE_IMAGE
from tests.world import World

# Both models cost $1 for a million input tokens, and $5 for a million output tokens.
MODELS = {"openai": "gpt-6.1-terra", "anthropic": "claude-haiku-4-5"}
SPEAK = starter.presets_path("elevenlabs").read_text()


def chat(provider, prompt="A fox?", **more):
    messages = [{"role": "user", "content": prompt}]
    input = {"model": MODELS[provider], "max_tokens": 100, "messages": messages, **more}
    endpoint = {"endpoint": "chat/completions"} if provider == "openai" else {}
    return {"provider": provider, "input": input, **endpoint}


def saved(world, job):
    (file,) = job["files"]
    return file["name"], b"".join(world.services.home.results.read(file["key"]))


def completion(finish_reason="stop", usage=None, **message):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, **(usage or {})}
    return {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


def answered(request, reply, config="", **canned):
    world = World(f"[providers.{request['provider']}]\n{config}")
    world.provider.inject("submit", Canned(200, reply, after_work=True, **canned))
    return world, world.run("k", request)


@pytest.mark.parametrize("provider", MODELS)
@pytest.mark.parametrize(
    ("word", "status", "code"),
    [("", "succeeded", None), ("[cut-off]", "failed", "cut_off"), ("[refuse]", "failed", "refused")],
)
def test_every_answer_is_saved_costed_and_sent_once_and_only_a_whole_one_succeeds(
    provider, word, status, code
):
    world = World(f"[providers.{provider}]")
    job = world.run("k", chat(provider, word or "A fox?"))
    (at_provider,) = world.provider.books.jobs.values()
    said = answers.answer_to(at_provider, None)

    assert (job["status"], job["error"] and job["error"]["code"]) == (status, code)
    assert saved(world, job) == ("file-1.txt", said.text.encode())
    assert math.isclose(float(job["cost_usd"]), (said.input_tokens + 5 * said.output_tokens) / 1e6)
    assert float(job["cost_usd"]) < float(job["estimate_usd"])
    assert code or (job["output"]["text"], job["output"]["json"]) == (said.text, None)
    assert world.run("k", chat(provider, word or "A fox?"))["status"] == status
    assert len(world.final_ledger()) == 1


@pytest.mark.parametrize(
    ("reply", "code", "value"),
    [
        (completion(content='{"a": 1}'), None, {"a": 1}),
        (completion(content='```json\n{"a": 1}\n```\n'), None, {"a": 1}),
        (completion(content="Sure! {a: 1}"), "not_json", None),
        (completion("length", content='{"a": 1}'), "cut_off", None),
        (completion("length", content=""), "cut_off", None),
        (completion("model_length", content='{"a": 1}'), "cut_off", None),
        (completion("abort", content='{"a": 1}'), "cut_off", None),
        (completion("insufficient_system_resource", content='{"a": 1}'), "cut_off", None),
        (completion("error", content='{"a": 1}'), "provider_failed", None),
        (completion(content=[{"type": "thinking"}, {"type": "text", "text": '{"a": 1}'}]), None, {"a": 1}),
        (completion("content_filter", content=None), "refused", None),
        (completion(content=" \n"), "empty_answer", None),
        (completion(content=[{"type": "thinking"}]), "empty_answer", None),
        (completion("tool_calls", content=None, tool_calls=[{"id": "c"}]), None, None),
        ({"error": {"code": "upstream", "message": "It broke."}}, "upstream", None),
    ],
)
def test_an_answer_that_must_be_json(reply, code, value):
    _, job = answered(chat("openai", response_format={"type": "json_object"}), reply)
    assert (job["status"], job["error"] and job["error"]["code"]) == ("failed" if code else "succeeded", code)
    assert (job["output"] and job["output"]["json"]) == value
    if "tool_calls" in str(reply):
        assert job["output"]["choices"] == reply["choices"]


@pytest.mark.parametrize(
    ("stop_reason", "text", "code"),
    [
        ("end_turn", "{}", None),
        ("tool_use", "", None),
        ("end_turn", "Sure!", "not_json"),
        ("end_turn", " ", "empty_answer"),
        (None, "", "empty_answer"),
        ("pause_turn", "{}", "cut_off"),
        ("a_new_reason", "{}", "cut_off"),
    ],
)
def test_how_anthropics_answer_ends(stop_reason, text, code):
    reply = {"content": [{"type": "text", "text": text}], "stop_reason": stop_reason}
    _, job = answered(chat("anthropic", output_config={"format": {"type": "json_schema"}}), reply)
    assert (job["status"], job["error"] and job["error"]["code"]) == ("failed" if code else "succeeded", code)


@pytest.mark.parametrize("text", ["<html><body>Not found</body></html>", '{"error": "no"}', "né 🦊\x1b[0m"])
def test_any_text_is_the_result(text):
    world, job = answered(chat("openai"), completion(content=text))
    assert (job["status"], job["output"]["text"]) == ("succeeded", text)
    assert saved(world, job) == ("file-1.txt", text.encode())


def test_a_spoken_chat_answer_is_a_sound_and_its_transcript():
    sound = media.made("audio", "seed")
    _, job = answered(chat("openai"), completion(audio={"data": sound.base64, "transcript": "Hello."}))
    assert [file["name"] for file in job["files"]] == ["audio-1.wav", "file-2.txt"]
    assert sound.base64 not in json.dumps(job)


OWN_PRICE = '[[prices.openai]]\nusd_per_million = { input = "2", output = "10" }'
CACHED = {"prompt_tokens_details": {"cached_tokens": 800}}


@pytest.mark.parametrize(
    ("usage", "more", "config", "usd"),
    [
        (CACHED, {}, "", "0.00029"),
        ({}, {}, OWN_PRICE, "0.0021"),
        (CACHED, {}, OWN_PRICE, None),
        ({"prompt_tokens": 300_000}, {}, "", None),
        ({"prompt_tokens_details": {"audio_tokens": 5}}, {}, "", None),
        ({}, {"service_tier": "priority"}, "", None),
        ({"prompt_tokens": None}, {}, "", None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, {}, "", None),
        ({"completion_tokens": -1}, {}, "", None),
    ],
)
def test_a_cost_is_known_only_if_all_that_was_used_has_a_rate(usage, more, config, usd):
    _, job = answered(chat("openai"), completion(usage=usage, content="A fox.") | more, config)
    assert (job["status"], job["cost_usd"]) == ("succeeded", usd)


def test_anthropics_cached_tokens_are_priced_by_how_long_they_are_kept():
    usage = {"input_tokens": 10, "output_tokens": 10, "cache_read_input_tokens": 1000}
    usage |= {"cache_creation_input_tokens": 300, "cache_creation": {"ephemeral_1h_input_tokens": 100}}
    content = [{"type": "thinking", "thinking": "Hm."}, *({"type": "text", "text": it} for it in "AB")]
    _, job = answered(chat("anthropic"), {"content": content, "stop_reason": "end_turn", "usage": usage})
    assert (job["output"]["text"], job["cost_usd"]) == ("AB", "0.00061")


def test_an_overloaded_anthropic_is_asked_again_and_paid_once():
    world = World("[providers.anthropic]")
    assert world.run("k", chat("anthropic", "[full]"))["status"] == "succeeded"
    assert (len(world.provider.received("submit")), len(world.final_ledger())) == (2, 1)


@pytest.mark.parametrize(
    ("request_", "rate"),
    [
        ({"provider": "openai", "endpoint": "audio/speech", "input": {"response_format": "pcm"}}, 24000),
        ({"provider": "elevenlabs", "input": {"voice_id": "v", "output_format": "pcm_16000"}}, 16000),
    ],
)
def test_raw_samples_are_saved_as_a_wav_file(request_, rate):
    world = World(f"[providers.{request_['provider']}]")
    name, data = saved(world, world.run("k", request_))
    with wave.open(io.BytesIO(data)) as sound:
        assert (name, sound.getframerate(), sound.getsampwidth()) == ("audio-1.wav", rate, 2)
        assert [sound.readframes(10**6)] == list(map(answers.samples, world.provider.books.jobs.values()))


@pytest.mark.parametrize(("asked", "tag"), [("ulaw_8000", 7), ("alaw_8000", 6)])
def test_telephone_samples_get_their_own_encoding_in_the_header(asked, tag):
    reading = Rig("elevenlabs").provider.read_answer(
        HttpReply(200, {}, b"abc"), None, {"output_format": asked}
    )
    data = reading.files[0].content
    assert (data[20], int.from_bytes(data[24:28], "little"), data[44:]) == (tag, 8000, b"abc\0")


@pytest.mark.parametrize("asked", ["mp3", "pcm"])
def test_a_web_page_is_not_taken_for_speech(asked):
    request = {"provider": "openai", "endpoint": "audio/speech", "input": {"response_format": asked}}
    _, job = answered(request, "<html><body>Sign in</body></html>", headers={"content-type": "text/html"})
    assert job["status"] == "gave_up"


@pytest.mark.parametrize("voice", [None, "", "../../user", "a/b", "a?b=c", 5])
def test_a_voice_that_cannot_go_in_the_path_is_refused_unpaid(voice):
    world = World("[providers.elevenlabs]")
    refusal = world.post("k", {"provider": "elevenlabs", "input": {"text": "Hi", "voice_id": voice}})
    assert (refusal.status, "voice_id" in str(refusal), world.final_ledger()) == (400, True, [])


@pytest.mark.parametrize(
    ("asked", "name", "usd"),
    [("json", "file-1.txt", "0.0003"), ("text", "file-1.txt", None), ("srt", "file-1.srt", None)],
)
def test_a_transcript_is_text_in_any_format(asked, name, usd):
    world, input = World("[providers.openai]"), {"model": "gpt-transcribe", "response_format": asked}
    job = world.run("k", {"provider": "openai", "endpoint": "audio/transcriptions", "input": input})
    assert media.words(job["provider_job_id"]) in job["output"]["text"]
    assert (saved(world, job), job["cost_usd"]) == ((name, job["output"]["text"].encode()), usd)


def test_silence_has_an_empty_transcript_and_a_web_page_has_none():
    request = {"provider": "openai", "endpoint": "audio/transcriptions", "input": {}}
    _, silent = answered(request, {"text": ""})
    assert (silent["status"], silent["output"], silent["files"]) == ("succeeded", {"text": ""}, [])
    _, page = answered(request, "<html>Sign in</html>", headers={"content-type": "text/html"})
    assert page["status"] == "unconfirmed"


def narrating(provider, blank):
    return f"""{starter.presets_path(provider).read_text()}{SPEAK}
        [presets.narrate]
        steps = [
          {{ name = "look", preset = "describe", params = {{ file_url = "{{{{file_url}}}}" }} }},
          {{ name = "say", preset = "speak", params = {{ text = "{{{{look.{blank}}}}}" }} }},
        ]"""


@pytest.mark.parametrize("provider", MODELS)
def test_a_field_of_a_json_answer_feeds_the_next_step(provider, deploy):
    stack = deploy(narrating(provider, "output.json.description"), speed=1000)
    job = stack.submit({"preset": "narrate", "upload_id": stack.upload(SAMPLE_IMAGE.data, "image/png")})
    done = stack.until(job, "succeeded")
    (looked,), (spoken,) = stack.simulators[provider].ledger, stack.simulators["elevenlabs"].ledger
    assert spoken.body["text"] == media.words(looked.provider_job_id)
    assert "image/jpeg" in json.dumps(looked.body)
    # The text is not known at first, so the estimate is for the 2,000 characters that the param allows.
    assert float(done["estimate_usd"]) > 0.16


@pytest.mark.parametrize("provider", MODELS)
@pytest.mark.parametrize(
    ("blank", "advice"),
    [
        ("output.json.descripton", "did you mean description"),
        ("output.label", "as in json.label"),
        ("output.json", "is a whole object"),
        ("output.txt", "did you mean text"),
    ],
)
def test_a_field_that_the_answer_cannot_have_is_a_mistake_in_the_config(provider, blank, advice):
    with pytest.raises(ConfigError, match=rf"presets.narrate.steps\[1\].params.text: .*{advice}"):
        parse_config(tomllib.loads(narrating(provider, blank)))


def test_a_chain_reads_into_any_providers_json_text():
    assert chains.field_at({"output": '{"tags": ["fox"]}'}, ["output", "tags", "0"]) == "fox"


def test_a_second_provider_extends_a_built_in_and_has_none_of_its_prices():
    table = {"extends": "openai", "base_url": "http://127.0.0.1:1/v1"}
    description = parse_config({"providers": {"local": table}}).provider("local").description
    assert (description.base_url, type(description).__name__) == (table["base_url"], "Description")
    with pytest.raises(ConfigError, match=r"extends: .*did you mean openai"):
        parse_config({"providers": {"local": table | {"extends": "opnai"}}})


def test_a_provider_that_extends_a_built_in_is_simulated_as_that_vendor(deploy):
    stack = deploy('[providers.second]\nextends = "anthropic"\n', speed=1000)
    stack.until(stack.submit(chat("anthropic") | {"provider": "second"}), "succeeded")
    assert len(stack.simulators["second"].ledger) == 1
