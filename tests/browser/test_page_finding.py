"""Finding a job, looking at results, running one again with a change, and adding up the money."""

import json
import re
import struct
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from payonce.jobs import search
from payonce_tools.simulator import Canned
from tests.browser.deployment import PHOTO, VIDEO
from tests.browser.phone import CORS, altered
from tests.samples.media import VIDEO as SAMPLE
from tests.stack.driver import ANALYSIS

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture
def key(stack):
    return stack.new_key(uuid.uuid4().hex)


def video(prompt, **tags):
    return {"preset": "video", "params": {"prompt": prompt}, "tags": tags}


def downloaded(screen, button):
    with screen.page.expect_download() as download:
        screen.press(button)
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_jobs_are_paged_searched_and_filtered_and_the_address_keeps_it(screen, stack, monkeypatch):
    page, key = screen.page, stack.new_key("lister")
    jobs = [stack.submit(video("A red fox", project="spring"), token=key)]
    jobs += [stack.submit(VIDEO, key=f"row-{number}", token=key) for number in range(20)]
    stack.finish(jobs[3])
    rows, box = page.locator(".jobs a"), page.get_by_role("searchbox", name="Search")

    def shows_only(job):
        expect(rows).to_have_count(1)
        expect(rows).to_have_attribute("href", f"#/jobs/{job['id']}")

    screen.sign_in(stack.api_url, stack.api_key, "#/jobs")
    screen.press("Filters")
    page.get_by_label("Owner", exact=True).fill("lister")
    page.keyboard.press("Enter")
    expect(page.locator("#announcer")).to_have_text("20 jobs shown")
    rows.last.press("Enter")
    screen.has_status("Running")
    page.get_by_role("main").get_by_role("link", name="Jobs").press("Enter")
    expect(rows.last).to_be_in_viewport()  # The list is still scrolled to where it was left.
    page.get_by_role("link", name="Older").press("Enter")
    shows_only(jobs[0])
    expect(rows).to_contain_text("A red fox")
    page.reload()
    expect(page.get_by_role("link", name="Newer")).to_be_visible()
    page.get_by_label("Status").select_option("Succeeded")
    shows_only(jobs[3])
    box.fill("row-4")
    screen.shows("No jobs match")
    page.get_by_role("link", name="Clear the search").click()
    expect(rows).to_have_count(20)

    # The server's first pages are now empty, and have only a cursor.
    monkeypatch.setattr(search, "EXAMINED_JOBS", 5)
    box.fill("FOX red")
    shows_only(jobs[0])
    page.reload()
    shows_only(jobs[0])
    expect(box).to_have_value("FOX red")
    box.fill(jobs[7]["id"][:14])
    shows_only(jobs[7])

    screen.open_job(jobs[0])
    page.get_by_role("link", name="project: spring").click()
    shows_only(jobs[0])
    screen.press("Filters 1")
    page.get_by_label("Since").press_sequentially(f"{datetime.now(UTC) + timedelta(days=2):%m%d%Y}")
    screen.shows("No jobs match")
    page.get_by_role("button", name="Remove Since").click()
    shows_only(jobs[0])


def test_a_server_sees_its_visitors_jobs_and_filters_by_the_name_that_is_shown(screen, stack):
    page, key = screen.page, stack.new_key("shop")
    stack.submit(VIDEO, token=key)
    stack.submit(VIDEO | {"visitor": "ann"}, token=stack.new_key("rival"))
    stack.until(stack.submit(ANALYSIS | {"max_polls": 1, "visitor": "ann"}, token=key), "gave_up")
    screen.sign_in(stack.api_url, key, "#/attention")
    screen.shows("ann (visitor of shop)")
    expect(page.locator("#attention-count")).to_contain_text("1 job")

    screen.go("#/jobs", "Jobs")
    screen.press("Filters")
    for name, jobs in (("ann (visitor of shop)", 1), ("", 2), ("ann", 1)):
        page.get_by_label("Owner", exact=True).fill(name)
        page.keyboard.press("Enter")
        expect(page.locator(".jobs a")).to_have_count(jobs)


def test_a_chain_whose_step_is_not_sent_says_that_it_waits(screen, stack, key):
    stack.selfie.inject("submit", Canned(429), times=None)
    screen.sign_in(stack.api_url, key, "#/new?preset=shot")
    screen.start_video()

    screen.has_status("Waiting")
    screen.shows("Its step Still is not sent yet")
    stack.act(screen.job, "cancel")


def test_the_client_follows_the_cursors_of_a_search_and_of_a_report(app, stack, key):
    ids = [stack.submit(video("owl", kind=kind), token=key)["id"] for kind in ("a:b", "c", "a:b", "a:b")]
    found = app.open(key).do(
        "Array.fromAsync(client.jobs(it))", {"q": "owl", "tags": {"kind": "a:b"}, "limit": 2}
    )
    assert [job["id"] for job in found] == [ids[3], ids[2], ids[0]]

    whole = stack.call("GET", "/v1/spend?by=tag:kind", token=key).json()
    app.script("/v1/spend*cursor=more*", lambda route: route.fulfill(json=whole, headers=CORS))
    app.script("/v1/spend?by=tag%3Akind", altered(next_cursor="more"))
    twice = app.do("client.spend({ by: ['tag:kind'] })")
    assert [(row["jobs"], row["estimated_usd"]) for row in twice["rows"]] == [(6, "3.00"), (2, "1.00")]
    assert twice["total"]["estimated_usd"] == "4.00"


def test_any_job_is_run_again_with_a_change_its_file_and_its_tags(screen, stack, key):
    page = screen.page
    params = {"size": 720, "strength": 0.5, "style": "ink", "mask": stack.upload(b"a mask", token=key)}
    tags = {"project": "spring", "batch": "shots.csv"}
    source = stack.finish(stack.submit({"preset": "typed", "params": params, "tags": tags}, token=key))
    screen.sign_in(stack.api_url, key, f"#/jobs/{source['id']}")
    expect(page.locator(".values dd")).to_have_text(["720", "0.5", "Yes", "ink", "6 bytes"])
    page.get_by_role("link", name="Edit and run").click()
    expect(page.get_by_label("Style")).to_have_value("ink")
    page.get_by_label("Style").fill("")
    page.get_by_label("Strength").fill("0.75")
    screen.press("Add a tag")
    page.keyboard.insert_text("take")
    page.get_by_label("Tag value").last.fill(MARKUP)
    screen.shows("Estimated cost: $0.50")
    screen.press("Start job")
    screen.has_status("Running")

    *values, mask = stack.charges()[1].body["given"]
    assert (values, page.request.get(mask).body()) == ([720, 0.75, True], b"a mask")
    assert stack.get(screen.job)["tags"] == {"project": "spring", "take": MARKUP}
    screen.shows(f"take: {MARKUP}")


def test_a_job_with_no_preset_is_run_again_with_its_input_edited_and_another_file(screen, stack, key):
    before = {"prompt": "a fox", "options": {"seed": 1, "steps": 9}, "sizes": [1, 2], "url": "{{photo}}"}
    after = {"prompt": "a hare", "options": {"steps": 9}, "sizes": [2], "url": "{{photo}}"}
    files = {"photo": stack.upload(token=key)}
    source = stack.submit({"provider": "selfie", "input": before, "files": files}, token=key)
    stack.until(source, "running")
    screen.sign_in(stack.api_url, key, f"#/new?like={source['id']}")
    box = screen.page.get_by_label("Input")
    assert json.loads(box.input_value()) == before
    box.fill("{oops")
    assert "not a JSON object" in box.evaluate("it => it.validationMessage")
    box.fill(json.dumps(after))
    screen.page.get_by_label("photo").set_input_files(PHOTO)
    screen.press("Start job")
    screen.has_status("Running")

    _, charge = stack.charges("selfie")
    assert charge.body | {"url": "{{photo}}"} == after
    assert screen.page.request.get(charge.body["url"]).body() == PHOTO.read_bytes()


def test_a_chain_shows_each_step_with_its_result_and_the_one_that_stopped_it(screen, stack, key):
    page, steps = screen.page, screen.page.locator(".steps > li")

    def finish_step(position):
        job_id = screen.until(lambda: stack.get(screen.job)["steps"][position]["job_id"])
        stack.finish({"id": job_id})
        screen.until(lambda: screen.wake() or steps.nth(position).locator(".good, .bad").count())

    screen.sign_in(stack.api_url, key, "#/new?preset=shot")
    screen.start_video("[fail]")
    expect(steps.locator(".badge").last).to_have_text("Not started")
    finish_step(0)
    finish_step(1)
    screen.until(lambda: screen.wake() or "stopped at its step Clip" in page.inner_text("main"))
    expect(steps.first.get_by_role("img", name="The result")).to_be_visible()
    expect(steps.last).to_contain_text("Stopped the chain")
    expect(steps.last).to_contain_text("generation_failed")
    assert screen.accessibility_problems() == []

    page.get_by_role("link", name="Edit and run").click()
    page.get_by_label("Prompt").fill("pan left")
    screen.shows("Estimated cost: $0.50")  # The picture, which has no price, is reused.
    screen.press("Start job")
    finish_step(1)
    expect(steps.first).to_contain_text("Reused")
    assert (len(stack.charges("selfie")), len(stack.charges())) == (1, 2)


def with_its_index_last(mp4, padding):
    """Moves the video's `moov` index to its end, where many encoders write it, after this much padding."""
    start = mp4.index(b"moov") - 4
    index = mp4[start : start + struct.unpack_from(">I", mp4, start)[0]]
    return (
        mp4.replace(b"moov", b"free", 1) + struct.pack(">I4s", padding + 8, b"free") + bytes(padding) + index
    )


def test_the_gallery_draws_videos_from_a_part_of_their_bytes_and_a_result_is_downloaded(screen, stack, key):
    page, large = screen.page, with_its_index_last(SAMPLE.data, 3_000_000)
    small = stack.finish(stack.submit(video(MARKUP), token=key))
    (saved,) = small["files"]
    for data in (large, None):
        if data:
            stack.selfie.inject("download", Canned(200, data, {"Content-Type": "video/mp4"}), times=3)
        stack.finish(stack.submit(ANALYSIS, token=key))
        stack.selfie.clear_faults()
    stack.submit(VIDEO, token=key)  # This job has no result yet.
    stack.call("DELETE", f"/v1/jobs/{stack.finish(stack.submit(VIDEO, token=key))['id']}")
    replies = []
    page.on("response", lambda it: it.headers.get("content-type") == "video/mp4" and replies.append(it))
    screen.sign_in(stack.api_url, key, "#/jobs?view=gallery")

    expect(page.locator(".gallery li")).to_have_count(3)
    expect(page.locator(".gallery img")).not_to_have_js_property("naturalWidth", 0)
    expect(page.locator(".gallery .length")).to_have_text(["0:03", "0:03"])
    colours = (
        "it => new Set(new Uint32Array(it.getContext('2d').getImageData(0, 0, 99, 99).data.buffer)).size"
    )
    assert all(canvas.evaluate(colours) > 1 for canvas in page.locator(".gallery canvas").all())
    fetched = dict.fromkeys((saved["bytes"], len(large)), 0)
    for reply in replies:
        first, last, total = map(int, re.findall(r"\d+", reply.headers["content-range"]))
        fetched[total] += last - first + 1
    assert 0 < fetched[saved["bytes"]] < saved["bytes"] / 2
    assert 0 < fetched[len(large)] < len(large) / 100

    page.get_by_role("link", name=MARKUP).click()
    assert screen.job["id"] == small["id"]
    name = f"img-src-x-onerror-alert-1-b-bold-b-{screen.job['id'][4:16]}.mp4"
    assert downloaded(screen, "Download") == (name, page.request.get(saved["url"]).body())


def test_spend_keeps_stated_estimated_and_unknown_apart_and_stays_fresh(screen, stack):
    page, key = screen.page, stack.new_key("studio")
    stack.submit({"preset": "unpriced", "params": {"prompt": "x"}, "tags": {"client": "=1+1"}}, token=key)
    stack.charges()  # This waits for the job to be sent, since it is no spend until then.
    screen.sign_in(stack.api_url, key, "#/spend")
    totals = page.locator(".totals dt + dd")
    expect(totals).to_have_text(["None", "None", "1 attempt", "1"])
    screen.lacks("$0.00")

    # This job's stated cost is $0.40.
    stack.finish(stack.submit(video("paid", client='Ann, "B"'), token=key))
    # This job's estimate is $0.50.
    stack.act(stack.finish(stack.submit(video("[fail]"), token=key)), "retry")
    stack.charges()
    screen.wake()
    expect(totals).to_have_text(["$0.40", "$0.50", "1 attempt", "3"])
    screen.shows("4 of 5 attempts")
    day = page.get_by_role("slider", name="Day")
    today = "$0.40 stated, $0.50 estimated, 1 attempt unknown"
    expect(day).to_have_attribute("aria-valuetext", re.compile(re.escape(today)))
    stated, estimated = (
        page.locator(f".bars .{it}").bounding_box()["height"] for it in ("stated", "estimated")
    )
    assert stated / estimated == pytest.approx(0.8, abs=0.02)
    day.press("End" if day.input_value() == "0" else "Home")
    expect(page.locator(".readout")).to_contain_text("No attempts")
    expect(page.get_by_role("row", name="sume").get_by_role("cell")).to_have_text(
        ["2", "$0.40", "$0.50", "None"]
    )

    page.get_by_label("Group by").select_option("By tag")
    page.get_by_label("Tag name").fill("client")
    assert downloaded(screen, "Download CSV")[1].decode("utf-8-sig").splitlines() == [
        "tag:client,jobs,stated_usd,estimated_usd,unknown",
        "'=1+1,1,0.00,0.00,1",
        '"Ann, ""B""",1,0.40,0.00,0',
        ",1,0.00,0.50,0",
    ]
    expect(page.get_by_role("row", name="=1+1").get_by_role("cell")).to_have_text(["1", "None", "None", "1"])
    page.get_by_role("navigation", name="Month").get_by_role("link").click()
    screen.shows("Nothing was spent in")
