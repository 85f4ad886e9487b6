"""The SDKs of OpenAI, Anthropic and ElevenLabs check our text and speech simulators, and our requests."""

from payonce.core.outcomes import Attachment
from payonce_tools.simulator import media
from tests.providers.comparing import essence
from tests.providers.rig import Rig
from tests.providers.vendor_sdks import openai_client
from tests.samples.media import IMAGE as SAMPLE_IMAGE

PHOTO, SOUND = SAMPLE_IMAGE, media.made("audio", "seed")
MARKER = "payonce-file-1"


def send_ours(rig, endpoint, input, file=PHOTO):
    """Sends our request after the SDK's, checks that the two are the same, and reads our response."""
    replies, attachment = [], Attachment(MARKER, file.name, file.content_type, "", "")
    prepared = rig.provider.prepare(endpoint, input, key="k", webhook_url=None, attachments=[attachment])
    rig.provider.send(
        prepared,
        endpoint,
        rig.credentials,
        {MARKER: file.data},
        store=lambda reply: not replies.append(reply),
    )
    for request in rig.sim.requests:
        headers = {name: value for name, value in request.headers.items() if not name.startswith("x-fern-")}
        request.headers = headers | {"content-type": headers["content-type"].partition("; boundary")[0]}
    theirs, ours = ((essence(request), request.files) for request in rig.sim.requests)
    assert ours == theirs
    return rig.provider.read_answer(*replies, endpoint, input)


def words_of(rig):
    return [media.words(charge.provider_job_id) for charge in rig.sim.ledger]


def test_openais_sdk_chats_about_a_photo_with_the_same_request_as_ours():
    def input(url):
        content = [{"type": "text", "text": "Qué?"}, {"type": "image_url", "image_url": {"url": url}}]
        return {"model": "gpt-6-luna", "messages": [{"role": "user", "content": content}]}

    with Rig("openai", sockets=True) as rig, openai_client(rig.sim) as client:
        theirs = client.chat.completions.create(**input(f"data:image/jpeg;base64,{PHOTO.base64}"))
        type(theirs).model_validate(theirs.to_dict())
        ours = send_ours(rig, "chat/completions", input(MARKER))
        assert [theirs.choices[0].message.content, ours.output["text"]] == words_of(rig)
        assert ours.usage["input"] == theirs.usage.prompt_tokens


def test_openais_sdk_speaks_with_the_same_request_as_ours():
    input = {"model": "local-voice", "voice": "alloy", "input": "A fox é", "response_format": "wav"}
    with Rig("openai", sockets=True) as rig, openai_client(rig.sim) as client:
        assert client.audio.speech.create(**input).content == rig.sim.result_of().data
        assert send_ours(rig, "audio/speech", input).files[0].content == rig.sim.result_of().data


def test_openais_sdk_transcribes_with_the_same_request_as_ours():
    input = {"model": "gpt-transcribe", "response_format": "verbose_json", "temperature": 0.2}
    input["timestamp_granularities"] = ["word", "segment"]
    with Rig("openai", sockets=True) as rig, openai_client(rig.sim) as client:
        file = (SOUND.name, SOUND.data, SOUND.content_type)
        theirs = client.audio.transcriptions.create(file=file, **input)
        input["timestamp_granularities[]"] = input.pop("timestamp_granularities")
        ours = send_ours(rig, "audio/transcriptions", input | {"file": MARKER}, SOUND)
        assert [theirs.text, ours.output["text"]] == words_of(rig)
        assert rig.sim.requests[1].body.count(b"timestamp_granularities[]") == 2


def test_anthropics_sdk_asks_about_a_photo_with_the_same_request_as_ours():
    import anthropic

    def input(**source):
        content = [
            {"type": "image", "source": {"type": "base64", **source}},
            {"type": "text", "text": "Qué?"},
        ]
        return {
            "model": "claude-haiku-5-5",
            "max_tokens": 99,
            "messages": [{"role": "user", "content": content}],
        }

    with Rig("anthropic", sockets=True) as rig:
        with anthropic.Anthropic(api_key=rig.sim.api_key, base_url=rig.sim.url) as client:
            theirs = client.messages.create(**input(media_type="image/jpeg", data=PHOTO.base64))
        type(theirs).model_validate(theirs.to_dict())
        ours = send_ours(rig, None, input(data=MARKER))
        assert [theirs.content[0].text, ours.output["text"]] == words_of(rig)


def test_elevenlabs_sdk_speaks_with_the_same_request_as_ours():
    from elevenlabs.client import ElevenLabs

    input = {"voice_id": "v1", "text": "A fox é", "model_id": "eleven_v4", "output_format": "wav_8000"}
    with Rig("elevenlabs", sockets=True) as rig:
        client = ElevenLabs(api_key=rig.sim.api_key, base_url=rig.sim.url)
        assert b"".join(client.text_to_speech.convert(**input)) == rig.sim.result_of().data
        assert send_ours(rig, None, input).files[0].content == rig.sim.result_of().data
