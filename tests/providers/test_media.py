import io
import wave

import pytest
from PIL import Image

from payonce.core import inspection
from payonce.net.checked_file import CheckedFile
from payonce_tools.simulator import encoders
from tests.providers.rig import Rig


@pytest.mark.parametrize(
    ("kind", "endpoint", "input", "content_type"),
    [
        ("fal", "fal-ai/flux/dev", {}, "image/jpeg"),
        ("fal", "fal-ai/veo3.1/image-to-video", {}, "video/mp4"),
        ("runway", "text_to_speech", {}, "audio/wav"),
        ("runway", "video_to_audio", {}, "audio/wav"),
        ("bfl", "flux-3-video", {}, "video/mp4"),
        ("luma", None, {"type": "video"}, "video/mp4"),
        ("replicate", "acme/whisper", {}, "text/plain"),
    ],
)
def test_each_job_gets_a_whole_file_of_its_own_and_of_the_kind_asked_for(kind, endpoint, input, content_type):
    rig = Rig(kind)
    rig.endpoint = endpoint
    first, second = (rig.sim.result_of(rig.ended("a song and a photo", **input).id).data for _ in range(2))
    assert first != second
    assert inspection.inspect(first, inspection.Claims())[::2] == (content_type, None)
    assert b"".join(CheckedFile([first])) == first


def test_other_decoders_read_the_image_and_the_sound():
    pictures = {Image.open(io.BytesIO(encoders.jpeg(seed))).tobytes() for seed in "abcd"}
    assert len(pictures) == 4
    with wave.open(io.BytesIO(encoders.wav("a"))) as sound:
        assert sound.getnframes() / sound.getframerate() == pytest.approx(2, abs=0.1)
