import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from payonce.core import limits
from payonce.net.parallel import as_finished
from tests.samples.album import ALBUM
from tests.samples.media import IMAGE

FILES = 2 * limits.DOWNLOADS_AT_ONCE


class Album(BaseHTTPRequestHandler):
    """Sends photos only to a full round of requests at once, and breaks each off the first time."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self._reply(b'{"id": "task-1"}')

    def do_GET(self):
        if self.path.startswith("/tasks/"):
            photos = [f"{self.server.url}/photos/{number}" for number in range(FILES)]
            return self._reply(json.dumps({"status": "done", "photos": photos}).encode())
        self.server.asked.append(self.headers["Range"])
        size = len(IMAGE.data)
        if self.headers["Range"]:
            return self._reply(IMAGE.data[100:], 206, {"Content-Range": f"bytes 100-{size - 1}/{size}"})
        self.server.round.wait(20)
        return self._reply(IMAGE.data[:100], 200, {"Content-Length": size})

    def _reply(self, body, status=200, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body), "ETag": '"v1"'} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_a_jobs_files_are_fetched_side_by_side_and_no_byte_is_sent_twice(deploy):
    with ThreadingHTTPServer(("127.0.0.1", 0), Album) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        server.round = threading.Barrier(limits.DOWNLOADS_AT_ONCE)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        stack = deploy(ALBUM.format(url=server.url, wait=1), speed=1)
        job = stack.until(stack.submit({"provider": "album", "input": {}}), "succeeded")
        server.shutdown()

    assert [(it["name"].partition(".")[0], it["bytes"], it.get("doubt")) for it in job["files"]] == [
        (f"image-{number + 1}", len(IMAGE.data), None) for number in range(FILES)
    ]
    assert sorted(server.asked, key=bool) == [None] * FILES + ["bytes=100-"] * FILES


def test_a_slow_item_holds_up_no_other_and_only_so_many_run():
    release, started = threading.Event(), []

    def work(item):
        started.append(item)
        assert item or release.wait(20)
        return item

    results = as_finished(work, range(5), 2)
    assert ([next(results) for _ in range(3)], sorted(started)) == ([1, 2, 3], [0, 1, 2, 3])
    release.set()
    assert sorted(results) == [0, 4]


def test_an_error_starts_no_more_and_leaves_none_running():
    failed, ended = threading.Event(), []

    def work(item):
        if item == 0:
            threading.Timer(0.1, failed.set).start()
            raise KeyError
        failed.wait(20)
        ended.append(item)

    with pytest.raises(KeyError), closing(as_finished(work, range(9), 3)) as results:
        list(results)
    assert sorted(ended) == [1, 2]
