import hashlib

import pytest

from tests.samples.chain_presets import THREE_STEPS, config_text, shot
from tests.world import World

IMAGE = {"preset": "image", "params": {"prompt": "a fox"}}


def upscale(file):
    return {"preset": "upscale", "upload_id": file}


def fetched(studio, field="image_url"):
    return hashlib.sha256(studio.s3.follow(studio.provider.ledger[-1].body[field]).data).hexdigest()


@pytest.mark.parametrize("source", [IMAGE, shot()])
def test_a_result_is_sent_from_where_it_lies_and_outlives_the_job_that_used_it(source):
    studio = World(THREE_STEPS)
    first = studio.run("first", source)

    second = studio.run("second", upscale(f"job:{first['id']}"))

    assert (second["status"], fetched(studio)) == ("succeeded", first["files"][0]["sha256"])
    assert not any(studio.s3.keys("inbox"))
    studio.erase(second)
    studio.clock.run_for(2 * 86_400)
    assert first["files"][0]["key"] in studio.s3.keys("results")


def test_a_file_is_its_bytes_however_it_is_named_and_a_repeat_outlives_its_source():
    studio = World(THREE_STEPS)
    first = studio.run("first", IMAGE)
    (file,) = first["files"]
    second = studio.run("second", upscale(f"job:{first['id']}"))

    for name in (f"job:{first['id']}/{file['name']}", f"upl_{file['sha256']}"):
        assert studio.start("second", upscale(name))["id"] == second["id"]
    assert studio.post_job("second", upscale(f"job:{second['id']}")).status == 422
    studio.erase(first)
    assert studio.post_job("second", upscale(f"job:{first['id']}")).status == 200
    assert len(studio.paid_for) == 2


def test_only_someone_who_may_read_a_job_can_use_its_file():
    studio = World(THREE_STEPS)
    theirs, other = (studio.request("POST", "/v1/keys", {"owner": it}).json["key"] for it in "ab")
    body = upscale(f"job:{studio.run('first', IMAGE, token=theirs)['id']}")

    replies = [
        studio.request("POST", "/v1/jobs", body, {"Idempotency-Key": "k", "Authorization": f"Bearer {key}"})
        for key in (other, theirs, studio.api_key)
    ]

    assert [it.status for it in replies] == [404, 202, 202]


def test_a_file_that_is_not_there_is_refused_with_the_reason():
    studio = World(THREE_STEPS)
    first = studio.start("first", IMAGE)

    def refusal(ending=""):
        return studio.post_job("second", upscale(f"job:{first['id']}{ending}")).json["detail"]

    assert "is queued, so it has no file" in refusal()
    name = studio.at_rest(first)["files"][0]["name"]
    assert f"Its files are: {name}." in refusal("/../other.png")
    studio.erase(first)
    assert "It was erased" in refusal()


def test_a_source_erased_while_the_job_waits_costs_nothing():
    studio = World(config_text(settings="max_in_flight = 1"))
    first = studio.run("first", IMAGE)
    studio.start("in the slot", IMAGE)
    waiting = studio.start("second", upscale(f"job:{first['id']}"))

    studio.erase(first)

    assert studio.at_rest(waiting)["error"]["code"] == "upload_missing"
    assert studio.paid_for == ["painter"] * 2


def test_files_fill_only_their_own_blanks_in_a_providers_input_and_a_like_keeps_them():
    studio = World(THREE_STEPS)
    first = studio.run("first", IMAGE)
    sent = {"model": "m", "prompt": "a {{sign}}", "seed": None, "image_url": "{{photo}}"}
    body = {"provider": "sume", "input": sent, "files": {"photo": f"job:{first['id']}"}}

    second = studio.run("second", body)
    assert sent.items() - studio.provider.ledger[-1].body.items() == {("image_url", "{{photo}}")}
    studio.run("third", {"like": second["id"], "input": {"prompt": "an owl"}})

    assert (len(studio.paid_for), fetched(studio)) == (3, first["files"][0]["sha256"])
    unused = studio.post_job("fourth", body | {"input": {"model": "m", "prompt": "p"}})
    assert (unused.status, unused.json["code"]) == (400, "unused_upload")


def test_a_reused_key_names_a_file_only_if_that_is_what_differs():
    studio = World(THREE_STEPS)
    one, other = (f"job:{studio.run(key, IMAGE)['id']}" for key in "ab")
    own_input = {"provider": "sume", "input": {"model": "upscaler", "prompt": "p", "image_url": "{{image}}"}}
    studio.start("preset", upscale(one))
    studio.start("own", own_input | {"files": {"image": one}})

    same_file = studio.post_job("preset", upscale(one) | {"max_polls": 3})
    other_file = studio.post_job("own", own_input | {"files": {"image": other}})

    assert "differs in `max_polls`." in same_file.json["detail"]
    assert "differs in `files.image`." in other_file.json["detail"]
