"""A download that breaks off goes on from there, and never with the bytes of another file."""

import gzip
import random

import pytest

from payonce.core import limits
from payonce.core.errors import TransientError
from payonce.net import resuming
from payonce.net.checked_file import TooLarge
from payonce.net.guard import AddressRefused
from payonce.net.web import Web
from tests.net.downloads import assert_fails_without_secrets, fetch, redirect, reply

FILE = random.Random(1).randbytes(1000)
TAG = 'ETag: "v1"'
NOW = "Date: Mon, 05 Jan 2026 12:00:00 GMT"
OLD, RECENT = (f"Last-Modified: Mon, 05 Jan 2026 {it} GMT" for it in ("11:59:00", "11:59:01"))


def broken(*headers, file=FILE, at=400):
    return reply(200, file, *headers)[: at - len(file)]


def rest(*headers, file=FILE, start=400, end=None, length=None):
    end = end or len(file)
    return reply(
        206, file[start:end], f"Content-Range: bytes {start}-{end - 1}/{length or len(file)}", *headers
    )


def chunked(data, *headers):
    head = "\r\n".join(["HTTP/1.1 200 X", "Transfer-Encoding: chunked", *headers, "", ""])
    return head.encode() + b"%x\r\n%s\r\n" % (len(data), data)


def ranges(server):
    return [it.partition("\r\nRange: bytes=")[2].partition("-")[0] for it in server.requests]


def test_it_goes_on_after_each_break_a_short_range_and_a_passing_error(serve):
    server = serve(
        broken(TAG), rest(TAG)[:-300], reply(503), rest(TAG, start=700, end=900), rest(TAG, start=900)
    )
    assert fetch(server.url) == FILE
    assert ranges(server) == ["", "400", "700", "700", "900"]
    assert all('If-Range: "v1"' in it for it in server.requests[1:])


def test_it_goes_on_after_a_stall(serve, monkeypatch):
    monkeypatch.setattr(limits, "DOWNLOAD_STALL_SECONDS", 0.5)
    server = serve(lambda client: (client.sendall(broken(TAG)), client.recv(1)), rest(TAG))
    assert fetch(server.url) == FILE


@pytest.mark.parametrize(
    "replies",
    [(chunked(FILE[:400], TAG), rest(TAG)), (broken(NOW, OLD), rest(OLD))],
    ids=["no stated length", "a date long past"],
)
def test_it_goes_on_with(serve, replies):
    assert fetch(serve(*replies).url) == FILE


@pytest.mark.parametrize("at", [1, 400])
def test_a_compressed_file_goes_on_from_the_bytes_as_sent(serve, at):
    zipped, headers = gzip.compress(FILE * 3), (TAG, "Content-Encoding: gzip")
    server = serve(broken(*headers, file=zipped, at=at), rest(*headers, file=zipped, start=at))
    assert fetch(server.url) == FILE * 3


@pytest.mark.parametrize(
    "headers",
    [(), ('ETag: W/"v1"',), ('ETag: W/"v1"', NOW, OLD), (NOW, RECENT), (OLD,), (TAG, "Accept-Ranges: none")],
)
def test_without_a_strong_validator_the_rest_is_not_asked_for(serve, headers):
    server = serve(broken(*headers), rest(*headers))
    assert_fails_without_secrets(TransientError, server.url, match="stopped short")
    assert len(server.requests) == 1


NOT_THE_REST = {
    "another file, from a server that ignores If-Range": rest('ETag: "v2"'),
    "no validator": rest(),
    "the whole file": reply(200, FILE, TAG),
    "an earlier start": rest(TAG, start=399),
    "a later start": rest(TAG, start=401),
    "another length": rest(TAG, file=FILE + b"more"),
    "an unknown length": rest(TAG, length="*"),
    "another encoding": rest(TAG, "Content-Encoding: gzip"),
    "more than its range": reply(206, FILE[400:], "Content-Range: bytes 400-499/1000", TAG),
    "a redirect": redirect("/other"),
    "a link that has expired": reply(403),
}


@pytest.mark.parametrize("second", NOT_THE_REST.values(), ids=NOT_THE_REST)
def test_nothing_is_spliced_on_from(serve, second):
    server, received = serve(broken(TAG), second), []
    with pytest.raises(TransientError), Web(allow_loopback=True).open(server.url, lambda url: {}) as download:
        received.extend(download.chunks)
    assert (b"".join(received), len(server.requests)) == (FILE[:400], 2)


def test_it_stops_asking_a_server_that_sends_nothing_or_a_byte_at_a_time(serve, monkeypatch):
    monkeypatch.setattr(resuming, "MAX_RESUMES", 5)
    silent = serve(broken(TAG), rest(TAG)[:-600])
    dripping = serve(broken(TAG), *(rest(TAG, start=it, end=it + 1) for it in range(400, 420)))
    for server, resumes in ((silent, resuming.FRUITLESS_RESUMES), (dripping, 5)):
        assert_fails_without_secrets(TransientError, server.url)
        assert len(server.requests) == 1 + resumes


def test_a_length_that_only_the_rest_states_is_held_to_the_limit(serve):
    server = serve(chunked(FILE[:400], TAG), rest(TAG, length=limits.RESULT_FILE_BYTES + 1))
    assert_fails_without_secrets(TooLarge, server.url)


def test_the_rest_is_asked_of_the_last_hop_with_that_hops_headers(serve):
    files = serve(broken(TAG), rest(TAG))
    api = serve(redirect(files.url))
    assert fetch(api.url, headers_for=lambda url: {"Key": "SECRET"} if url == api.url else {}) == FILE
    assert (len(api.requests), "SECRET" in "".join(files.requests)) == (1, False)


def test_the_address_is_checked_again(public_site):
    answers = iter([["93.184.216.34"], ["10.0.0.1"]])
    server, web = public_site(broken(TAG), rest(TAG), resolver=lambda host: next(answers))
    assert_fails_without_secrets(AddressRefused, "https://files.test", web)
    assert len(server.dialled) == 1
