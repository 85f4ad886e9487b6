"""The type and ending under which a provider meets an input file."""

import pytest

from payonce_wire import media_types
from tests.samples.media import IMAGE, VIDEO

M4A = b"\0\0\0\x18ftypM4A \0\0\0\0M4A "


@pytest.mark.parametrize(
    ("start", "stated", "name", "expected"),
    [
        (IMAGE.data, "image/png", "a.png", ("image/jpeg", ".jpg")),
        (VIDEO.data, "application/x-www-form-urlencoded", "a.mp4", ("video/mp4", ".mp4")),
        (VIDEO.data, "text/plain", "a.mp4", ("video/mp4", ".mp4")),
        (VIDEO.data, "image/jpeg", "", ("video/mp4", ".mp4")),
        (VIDEO.data, "audio/mp4", "", ("audio/mp4", ".m4a")),
        (M4A, "audio/x-m4a", "", ("audio/mp4", ".m4a")),
        (b"ID3\3\0\0\0", "audio/mp3", "", ("audio/mpeg", ".mp3")),
        (b"fLaC\0\0", "binary/octet-stream", "", ("audio/flac", ".flac")),
        (b"\x1aE\xdf\xa3", "audio/webm;codecs=opus", "", ("audio/webm", ".webm")),
        (b"Words", "application/x-www-form-urlencoded", "a.txt", ("text/plain", ".txt")),
        (b"BMW makes cars", "text/plain", "", ("text/plain", ".txt")),
        (b"GIFs are pictures", "text/plain", "", ("text/plain", ".txt")),
        (b"BM6@\1\0\0\0\0\0", "text/plain", "", ("image/bmp", ".bmp")),
        (b"v 1 2 3", "model/x-mesh", "a.obj", ("model/x-mesh", ".obj")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_input_has_its_usual_type_and_ending_whatever_its_sender_said(start, stated, name, expected):
    content_type = media_types.of_input(start, stated, name)
    assert (content_type, media_types.ending_for(content_type, name)) == expected
