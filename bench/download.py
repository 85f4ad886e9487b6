"""Time and memory of saving large results: `python -m bench.download`.

Each copy runs in a fresh process. One loopback server plays both the provider and an S3 that counts and
discards what it is sent. The plain copy is http.client, SHA-256, and boto3's parts or a synced file.
"""

import hashlib
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import NamedTuple

import boto3

from bench.tables import peak_bytes, print_table
from payonce.core.limits import DOWNLOADS_AT_ONCE, MB
from payonce.homes.aws.bucket import PART_BYTES, S3Bucket
from payonce.homes.aws.clients import Aws
from payonce.homes.embedded.bucket import FolderBucket
from payonce.homes.embedded.folder import Folder
from payonce.net.checked_file import CheckedFile
from payonce.net.parallel import as_finished
from payonce.net.web import Web

SMALL_MB, LARGE_MB = 10, 1024
TARGET_MB, TARGET_RATIO = 256, 1.3
ROUNDS, BREAKS = 5, 3
MEGABYTE = bytes(range(256)) * (MB // 256)


class SourceAndSink(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    sent: list[int] = []  # noqa: RUF012
    received: list[int] = []  # noqa: RUF012

    def do_GET(self) -> None:
        """Serves a file whose path is `/<megabytes>/<times that it breaks off>`."""
        megabytes, breaks = map(int, self.path.split("/")[1:])
        size, start = megabytes * MB, int(self.headers.get("Range", "bytes=0-")[6:-1])
        self._head(size - start, f"bytes {start}-{size - 1}/{size}" if start else None)
        for _ in range(min(megabytes - start // MB, -(-megabytes // (breaks + 1)))):
            self.sent.append(MB)
            self.wfile.write(MEGABYTE)
        self.close_connection = True

    def do_PUT(self) -> None:
        self.received.append(len(self._body()))
        self._head(0)

    def do_POST(self) -> None:
        self._body()
        reply = b"<Result><UploadId>1</UploadId></Result>"
        self._head(len(reply))
        self.wfile.write(reply)

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def _head(self, length: int, content_range: str | None = None) -> None:
        self.send_response(206 if content_range else 200)
        self.send_header("Content-Length", str(length))
        self.send_header("ETag", '"always"')
        if content_range:
            self.send_header("Content-Range", content_range)
        self.end_headers()


class Case(NamedTuple):
    to_s3: bool
    megabytes: int = LARGE_MB  # This is the size of each file.
    files: int = 1
    breaks: int = 0


class Taken(NamedTuple):
    seconds: float
    peak_mb: float


# A copy takes the server's port as its second argument, and returns the files' hashes.
Copy = Callable[[Case, int, Aws, Folder], set[str]]


def ours(case: Case, port: int, aws: Aws, folder: Folder) -> set[str]:
    bucket = S3Bucket(aws, "results") if case.to_s3 else FolderBucket(folder, str, lambda: None)
    web, url = Web(allow_loopback=True), f"http://127.0.0.1:{port}/{case.megabytes}/{case.breaks}"

    def copy(number: int) -> str:
        with web.open(url, lambda url: {}) as download:
            file = CheckedFile(download.chunks, case.megabytes * MB)
            bucket.write(f"results/{number}", file, "video/mp4")
        return file.digest.hexdigest()

    return set(as_finished(copy, range(case.files), web.downloads_at_once))


def plain(case: Case, port: int, aws: Aws, folder: Folder) -> set[str]:
    connection, digest = HTTPConnection("127.0.0.1", port), hashlib.sha256()
    connection.request("GET", f"/{case.megabytes}/0")
    reply = connection.getresponse()

    def chunks(size: int) -> Iterator[bytes]:
        while chunk := reply.read(size):
            digest.update(chunk)
            yield chunk

    if case.to_s3:
        s3, place = aws.client("s3"), {"Bucket": "results", "Key": "plain"}
        place["UploadId"] = s3.create_multipart_upload(**place)["UploadId"]
        parts = [
            {"PartNumber": number, "ETag": s3.upload_part(**place, PartNumber=number, Body=part)["ETag"]}
            for number, part in enumerate(chunks(PART_BYTES), 1)
        ]
        s3.complete_multipart_upload(**place, MultipartUpload={"Parts": parts})
    else:
        with (folder.path / "plain").open("wb") as file:
            file.writelines(chunks(MB))
            file.flush()
            os.fsync(file.fileno())
    return {digest.hexdigest()}


def in_child(copy: Copy, case: Case, port: int) -> tuple[Taken, set[str]]:
    os.environ["no_proxy"] = "127.0.0.1"
    session = boto3.Session(aws_access_key_id="bench", aws_secret_access_key="bench", region_name="us-east-1")
    aws = Aws(session, f"http://127.0.0.1:{port}")
    aws.client("s3")
    with tempfile.TemporaryDirectory() as scratch:
        folder, began = Folder(Path(scratch) / "data", create=True), time.perf_counter()
        hashes = copy(case, port, aws, folder)
        return Taken(time.perf_counter() - began, peak_bytes() / MB), hashes


@cache
def sha256_of(megabytes: int) -> str:
    digest = hashlib.sha256()
    for _ in range(megabytes):
        digest.update(MEGABYTE)
    return digest.hexdigest()


def measure(copy: Copy, case: Case, port: int) -> Taken:
    SourceAndSink.sent, SourceAndSink.received = [], []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        taken, hashes = child.submit(in_child, copy, case, port).result()
    size, moved = case.files * case.megabytes * MB, (sum(SourceAndSink.sent), sum(SourceAndSink.received))
    if hashes != {sha256_of(case.megabytes)} or moved != (size, size if case.to_s3 else 0):
        sys.exit(f"{case} was not copied exactly once: bytes sent and stored were {moved}")
    return taken


def main() -> None:
    cases = {
        "10 MB": Case(True, SMALL_MB),
        "1 GB": Case(True),
        f"1 GB that breaks off {BREAKS} times": Case(True, breaks=BREAKS),
        "8 files of 128 MB": Case(True, 128, 2 * DOWNLOADS_AT_ONCE),
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), SourceAndSink) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.server_port
        peaks = {name: measure(ours, case, port).peak_mb for name, case in cases.items()}
        ratios = {
            name: [
                measure(ours, case, port).seconds / measure(plain, case, port).seconds for _ in range(ROUNDS)
            ]
            for name, case in (("S3", Case(True)), ("the data folder", Case(False)))
        }
        server.shutdown()
    print_table("Memory", ("To S3", "Peak"), [(name, f"{it:.0f} MB") for name, it in peaks.items()])
    print_table(
        "Time for 1 GB, over a plain copy's",
        ("To", "Median", "Range"),
        [(name, f"{median(it):.2f}", f"{min(it):.2f} to {max(it):.2f}") for name, it in ratios.items()],
    )
    if max(peaks.values()) >= TARGET_MB or max(map(median, ratios.values())) > TARGET_RATIO:
        sys.exit(f"over the target of {TARGET_MB} MB, or of {TARGET_RATIO} times")


if __name__ == "__main__":
    main()
