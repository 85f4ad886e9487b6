"""`succeeded` means the real result: error pages, doubts, inline files and limits."""

import base64
import hashlib
import io
import json
import zipfile

import pytest

from payonce.core import limits
from payonce.net.checked_file import TooLarge
from payonce_tools.simulator import Canned
from tests.samples.chain_presets import ALL_THREE, config_text, shot
from tests.samples.media import IMAGE, VIDEO
from tests.world import World

PAGE = Canned(200, "<!doctype html><title>Just a moment</title>", {"content-type": "text/html"})
REQUEST = {"provider": "replicate", "endpoint": "owner/model", "input": {"prompt": "a cat"}}


@pytest.fixture
def world():
    return World("[providers.replicate]\nwebhooks = false")


def link(world, name):
    return f"{world.provider.files_url}/files/{name}"


def run(world, output, *downloads, key="key"):
    """Runs a job that ends with this output. Each download is served once, and the last one from then on."""
    world.provider.inject("poll", Canned(200, {"status": "succeeded", "output": output}), times=None)
    for number, download in enumerate(downloads, 1):
        reply = Canned(200, download) if isinstance(download, bytes) else download
        world.provider.inject("download", reply, times=None if number == len(downloads) else 1)
    job = world.post_job(key, REQUEST).json
    return later(world, job)


def later(world, job, seconds=900):
    world.clock.run_for(seconds)
    return world.request("GET", f"/v1/jobs/{job['id']}").json


def content(world, file):
    data = b"".join(world.services.home.results.read(file["key"]))
    assert (len(data), hashlib.sha256(data).hexdigest()) == (file["bytes"], file["sha256"])
    return data


def in_folder(world, job):
    return sorted(key.rpartition("/")[2] for key in world.s3.keys("results", f"results/{job['id']}/"))


@pytest.mark.parametrize("name", ["out.mp4", "content"])
@pytest.mark.parametrize("first", [PAGE, VIDEO.data[:-100], b"<p>Wait</p>"], ids=["page", "cut", "fragment"])
def test_a_bad_download_is_followed_by_the_real_one_and_leaves_no_trace(world, name, first):
    job = run(world, link(world, name), first, VIDEO.data)
    (file,) = job["files"]
    assert (job["status"], file.get("doubt"), content(world, file)) == ("succeeded", None, VIDEO.data)
    assert in_folder(world, job) == ["output.json", "video-1.mp4"]
    assert len(world.provider.ledger) == 1


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "words" * 20)
    return data.getvalue()


WHOLE = {
    "a.wav": b"RIFF\x6c\0\0\0WAVEfmt " + bytes(100),
    "a.glb": b"glTF\2\0\0\0\x70\0\0\0" + bytes(100),
    "a.gif": b"GIF89a\1\0\1\0\0\0\0\x21\xf9\x04" + b"\1" * 100 + b"\0;",
    "a.pdf": b"%PDF-1.4\n1 0 obj\nendobj\n" + b" " * 100 + b"%%EOF\n",
    "a.zip": zipped(),
}


@pytest.mark.parametrize("name", WHOLE)
@pytest.mark.parametrize("mends", [True, False])
def test_a_file_that_seems_cut_short_is_asked_for_again_and_flagged_if_it_stays_so(world, name, mends):
    cut = WHOLE[name][:-40]
    last = WHOLE[name] if mends else cut
    job = run(world, link(world, name), cut, last)
    (file,) = job["files"]
    status = "succeeded" if mends else "gave_up"
    assert (job["status"], content(world, file), "doubt" in file) == (status, last, not mends)


def test_a_streamed_wav_that_states_no_length_is_whole(world):
    job = run(world, link(world, "a.wav"), b"RIFF\xff\xff\xff\xffWAVEfmt " + bytes(100))
    assert [(it["name"], it.get("doubt")) for it in job["files"]] == [("audio-1.wav", None)]


def test_a_lasting_error_page_is_shown_for_what_it_is_until_the_video_comes(world):
    job = run(world, link(world, "out.mp4"), PAGE)
    (file,) = job["files"]
    assert (job["status"], job["error"]["code"], file["name"]) == ("gave_up", "save_failed", "file-1.html")
    assert file["doubt"] == "it is a web page, where video/mp4 was expected"
    assert file["doubt"] in job["error"]["message"]
    assert in_folder(world, job) == ["output.json"]
    world.provider.clear_faults()
    world.provider.inject("download", Canned(200, VIDEO.data))
    job = later(world, job, 86_400)
    assert (job["status"], [it["name"] for it in job["files"]]) == ("succeeded", ["video-1.mp4"])


@pytest.mark.parametrize("then", [[], [Canned(404)], [PAGE]], ids=["the same", "dead", "error page"])
def test_a_file_that_stays_doubtful_is_kept_until_a_person_accepts_it(world, then):
    job = run(world, link(world, "out.mp4"), bytes(range(256)), *then)
    (file,) = job["files"]
    assert (job["status"], job["error"]["code"], job["can_accept"]) == ("gave_up", "result_in_doubt", True)
    assert (file["doubt"], in_folder(world, job)) == ("it does not start as video/mp4 does", ["output.json"])
    downloads = len(world.provider.received("download"))
    assert later(world, job, 3600)["status"] == "gave_up"

    assert world.request("POST", f"/v1/jobs/{job['id']}/resolve", {"accept": True}).status == 200
    job = later(world, job)
    (file,) = job["files"]
    assert (content(world, file), file["key"]) == (bytes(range(256)), f"results/{job['id']}/video-1.mp4")
    assert (job["status"], len(world.provider.received("download"))) == ("succeeded", downloads)
    assert world.request("POST", f"/v1/jobs/{job['id']}/resolve", {"accept": True}).status == 409


def test_a_resume_replaces_a_doubtful_file_with_a_good_one(world):
    job = run(world, link(world, "out.mp4"), *[bytes(range(256))] * 3, VIDEO.data)
    assert job["status"] == "gave_up"
    world.request("POST", f"/v1/jobs/{job['id']}/resume")
    job = later(world, job)
    assert (job["status"], content(world, job["files"][0])) == ("succeeded", VIDEO.data)


def test_a_person_can_accept_even_what_was_taken_for_an_error_page(world):
    job = run(world, link(world, "out.mp4"), PAGE)
    world.request("POST", f"/v1/jobs/{job['id']}/resolve", {"accept": True})
    assert (later(world, job)["status"], in_folder(world, job)) == (
        "succeeded",
        ["file-1.html", "output.json"],
    )


def test_no_step_is_paid_for_on_a_file_in_doubt_until_it_is_accepted():
    world = World(config_text("luma"))
    world.provider.inject("download", Canned(200, bytes(range(256))), times=3)
    chain = world.run("key", shot())
    assert (chain["status"], chain["can_accept"], world.paid_for) == ("gave_up", True, ALL_THREE[:1])

    world.act(chain, "resolve", accept=True)
    assert (world.at_rest(chain)["status"], world.paid_for) == ("succeeded", ALL_THREE)


@pytest.mark.parametrize(
    ("stated", "status"),
    [
        ({"sha256": "0" * 64}, "gave_up"),
        ({"file_size": len(VIDEO.data) + 1}, "gave_up"),
        ({"file_size": len(VIDEO.data) - 1}, "gave_up"),
    ],
)
def test_a_file_unlike_what_the_provider_stated_is_flagged_and_not_lost(world, stated, status):
    job = run(world, {"url": link(world, "out.mp4"), **stated}, VIDEO.data)
    (file,) = job["files"]
    assert (job["status"], content(world, file)) == (status, VIDEO.data)
    assert "stated" in file["doubt"]


def test_a_stated_checksum_settles_any_doubt(world):
    odd = bytes(range(256))
    job = run(world, {"url": link(world, "out.mp4"), "sha256": hashlib.sha256(odd).hexdigest()}, odd)
    assert (job["status"], job["files"][0].get("doubt"), in_folder(world, job)[1]) == (
        "succeeded",
        None,
        "video-1.mp4",
    )


def test_a_result_that_really_is_a_page_is_saved_at_once(world):
    job = run(world, link(world, "report.html"), b"<html><title>Sales</title>")
    assert [(it["name"], it.get("doubt")) for it in job["files"]] == [("file-1.html", None)]
    assert len(world.provider.received("download")) == 1


def test_inline_results_become_files_and_their_base64_is_stored_nowhere(world):
    video = VIDEO.data + bytes(12 * limits.MB)
    output = {
        "images": [{"url": "data:image/png;base64," + base64.b64encode(IMAGE.data).decode()}],
        "video": base64.b64encode(video).decode(),
    }
    job = run(world, output)
    assert [(it["name"], content(world, it)) for it in job["files"]] == [
        ("image-1.jpg", IMAGE.data),
        ("video-2.mp4", video),
    ]
    assert job["output"] == {"images": [{"url": "[saved as file 1]"}], "video": "[saved as file 2]"}
    results = world.services.home.results
    written = [b"".join(results.read(key)) for key in world.s3.keys("results", "") if key.endswith(".json")]
    assert max(map(len, [*written, repr(world.job(job["id"]))])) < 4 * limits.KB
    world.request("DELETE", f"/v1/jobs/{job['id']}")
    later(world, job)
    assert list(world.s3.keys("results", "")) == []


def test_the_most_files_are_recorded_once_and_their_pages_fit(world, monkeypatch):
    links = [link(world, f"{number}.txt") for number in range(limits.RESULT_FILES)]
    jobs = [run(world, links, b"words", key=key) for key in "ab"]
    assert [(job["status"], len(job["files"])) for job in jobs] == [("succeeded", limits.RESULT_FILES)] * 2
    assert len(list(world.s3.keys("results", f"records/{jobs[0]['id']}/files"))) == 1
    # Lambda's session token makes signed links this long.
    monkeypatch.setattr(type(world.services.home.results), "link", lambda *_, **__: "x" * 2500)
    page = world.request("GET", "/v1/jobs").json
    assert (len(page["jobs"]), bool(page["next_cursor"])) == (1, True)
    assert len(json.dumps(json.dumps(page))) < 6_000_000


def test_more_files_than_the_limit_are_refused_at_once_and_their_links_kept(world):
    links = [link(world, f"{number}.txt") for number in range(limits.RESULT_FILES + 1)]
    job = run(world, links, b"words")
    assert (job["status"], job["error"]["code"], job["output"]) == ("gave_up", "result_too_large", links)
    assert "1,000 files" in job["error"]["message"]
    assert world.provider.received("download") == []


def test_dead_links_cost_one_more_read_a_try_however_many_they_are(world):
    run(world, [link(world, f"{number}.txt") for number in range(20)], Canned(404))
    assert len(world.provider.received("poll")) <= 1 + len(world.provider.received("download")) // 20


def test_a_limit_is_met_once(world, monkeypatch):
    opened = []

    def too_large(url, *_, **__):
        opened.append(url)
        raise TooLarge("it expands past the limit")

    monkeypatch.setattr(world.internet, "open", too_large)
    job = later(world, run(world, link(world, "out.mp4")), 86_400)
    assert (job["error"]["code"], len(opened)) == ("result_too_large", 1)
