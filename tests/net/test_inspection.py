"""What a download is taken for."""

import random

import pytest

from payonce.core.inspection import Claims, Ends, inspect
from tests.samples.media import IMAGE, VIDEO

MP4, JPEG = VIDEO.data, IMAGE.data
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\x20IDAT" + bytes(36) + b"\0\0\0\0IEND\xaeB`\x82"
PAGE = b"<!doctype html><title>Sales in May</title>"
CHALLENGE = b"\xef\xbb\xbf\n<!-- x --><HTML><title>Just a moment...</title>"
ERRORS = [
    CHALLENGE,
    "<html><h1>502 Bad Gateway</h1>".encode("utf-16"),
    b'<?xml version="1.0"?>\n<Error><Code>NoSuchKey</Code></Error>',
    b'{"error": {"message": "No."}, "request_id": "1"}',
    b'{"detail": "Not found"}',
    b'{"status": "processing"}',
    b'{"success": false, "data": null}',
    b'{"error": "No.", "docs": "https://docs.invalid"}',
    b"<ErrorResponse><Code>7</Code></ErrorResponse>",
]
NOISE = random.Random(0).randbytes(500)


def named(name, **more):
    return Claims(names=[name], **more)


@pytest.mark.parametrize(
    ("start", "claims", "content_type", "ending"),
    [
        (MP4, Claims(), "video/mp4", ".mp4"),
        (MP4, named("get.php", served="text/html"), "video/mp4", ".mp4"),
        (MP4, named("a.m4a"), "audio/mp4", ".m4a"),
        (b"\0\0\0\x18ftypiso5\0\0\0\1iso5dash", named("a.bin"), "video/mp4", ".mp4"),
        (JPEG, named("a.png", stated="image/png", served="image/png"), "image/jpeg", ".jpg"),
        (b"RIFF\0\0\0\0WEBPVP8 ", Claims(served="binary/octet-stream"), "image/webp", ".webp"),
        (b"RIFF\0\0\0\0WAVEfmt ", Claims(served="audio/x-wav"), "audio/wav", ".wav"),
        (b"glTF\2\0\0\0", Claims(), "model/gltf-binary", ".glb"),
        (b"PK\3\4" + bytes(60), named("a.npz"), "application/zip", ".npz"),
        (b"\0\1\0\0\0\0\0\0{}", named("a.safetensors"), "application/octet-stream", ".safetensors"),
        (PAGE, named("report.html"), "text/html", ".html"),
        (PAGE, Claims(stated="text/html; charset=utf-8"), "text/html", ".html"),
        (PAGE, named("answer.txt", served="text/plain"), "text/plain", ".txt"),
        (b'{"text": "Not found", "error": 0.1}', Claims(), "application/json", ".json"),
        (b'{"message": "Hello"}', named("a.json", family="audio"), "application/json", ".json"),
        (b"The shop is closed for maintenance.", named("a.txt"), "text/plain", ".txt"),
        (b"500 miles", named("a.txt"), "text/plain", ".txt"),
        (b"<html><title>Garden maintenance</title>", named("a.html"), "text/html", ".html"),
        (b"<div align=center>\n# A title", named("a.md", served="text/plain"), "text/markdown", ".md"),
        (b"<p>A paragraph</p>", named("a.txt"), "text/plain", ".txt"),
        (b"v 1 2 3", named("a.obj"), "text/plain", ".obj"),
        (b"BMW makes cars", Claims(), "text/plain", ".txt"),
        (b"1\n00:00:01,000 --> 00:00:02,000\nHi", named("a.srt"), "application/x-subrip", ".srt"),
        (b"a,b\n1,2", Claims(served="text/csv"), "text/csv", ".csv"),
        (
            b'<?xml version="1.0"?><svg><title>A</title></svg>',
            Claims(family="image"),
            "image/svg+xml",
            ".svg",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_real_result_gets_a_type_and_an_ending_that_open(start, claims, content_type, ending):
    assert inspect(start, claims) == (content_type, ending, None, False)


@pytest.mark.parametrize(
    "start", [*ERRORS, PAGE, b"Access denied", b"Invalid signature", b"error code: 1020", b"null", b""]
)
@pytest.mark.parametrize(
    "claims", [named("a.MP4"), Claims(stated="image/png"), Claims(family="audio"), Claims(served="video/mp4")]
)
def test_text_is_not_the_media_that_anyone_promised(start, claims):
    assert inspect(start, claims).wrong


@pytest.mark.parametrize("start", [PAGE, b'{"code": 1004, "note": "no"}', b"{}"])
@pytest.mark.parametrize("name", ["a.safetensors", "a.obj", "a.tar", "a.docx", "a.srt", "a.svg"])
def test_a_page_or_json_is_no_model_archive_or_drawing_whatever_it_says(start, name):
    assert inspect(start, named(name)).wrong


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b'{"title": "Lost and Not Found"}', "a.json"),
        (b'{"status": "processing"}', "a.jsonl"),
        (b"[true]", "a.json"),
        (b"Something went wrong. Try again later.", "a.txt"),
        (b'{"error": "a typo in line 3"}', "a.txt"),
        (b"<Errors><Typo line='3'/></Errors>", "a.xml"),
    ],
)
def test_a_result_is_never_judged_by_its_words(start, name):
    assert (inspect(start, named(name)).doubt, inspect(start, Claims()).doubt) == (None, None)


@pytest.mark.parametrize("start", ERRORS)
@pytest.mark.parametrize("name", ["a.srt", "a.safetensors", "a.csv"])
def test_markup_is_in_doubt_where_another_form_was_promised(start, name):
    assert inspect(start, named(name)).doubt


@pytest.mark.parametrize(
    ("start", "claims"),
    [
        (NOISE, named("a.mp4")),
        (JPEG, named("a.mp4")),
        (JPEG, Claims(family="video")),
        (PAGE, Claims(served="text/html")),
        (b"", named("a.txt")),
        (b"Request has expired", named("a.json")),
        (b'{"detail": "No."}', named("a.html")),
    ],
    ids=["unknown", "another kind", "a still", "unannounced page", "empty text", "not JSON", "not a page"],
)
def test_what_may_still_be_the_result_is_only_in_doubt(start, claims):
    verdict = inspect(start, claims)
    assert verdict.doubt
    assert not verdict.wrong


@pytest.mark.parametrize("data", [MP4, JPEG, PNG], ids=["mp4", "jpeg", "png"])
@pytest.mark.parametrize("chunk", [7, 1000, 10**6])
def test_a_format_tells_when_its_file_is_cut_short(data, chunk):
    def cut_short(data):
        ends = Ends()
        for at in range(0, len(data), chunk):
            ends.update(data[at : at + chunk])
        return ends.cut_short

    assert (cut_short(data), cut_short(data + bytes(99)), cut_short(data[:-20])) == (False, False, True)
