"""Uploads, and how they and everything else of a job's go away."""

import base64
import hashlib
import json

import pytest
import requests

from payonce.store.jobs import job_key
from payonce_tools.simulator import Canned, Drop
from tests.harness import eventually
from tests.stack.command_line import run
from tests.stack.driver import SELFIE, on_both_homes


def analyse(stack, upload_id, **more):
    return stack.submit({"preset": "colors", "upload_id": upload_id, **more})


def erase(stack, job):
    return stack.call("DELETE", f"/v1/jobs/{job['id']}")


@pytest.mark.emulator
def test_delete_erases_every_version_and_the_key_stays_spent(deploy):
    stack = deploy(SELFIE)
    form = stack.call("POST", "/v1/uploads", {"content_type": "image/jpeg"}).json()
    for face in (b"first try", b"second try"):
        requests.post(form["url"], data=form["fields"], files={"file": face}, timeout=30).raise_for_status()
    body = {
        "preset": "colors",
        "upload_id": form["upload_id"],
        "params": {"lang": "private" * 500},
        "metadata": {"name": "private"},
    }
    stack.provider.duration_seconds = 10**6
    job = stack.until(stack.submit(body, key="k"), "running")
    assert erase(stack, job).status_code == 409
    stack.provider.finish()
    job = stack.until(job, "succeeded")
    stack.s3.put_object(
        Bucket=stack.settings.results_bucket, Key=job["files"][0]["key"], Body=b"another version"
    )

    erased = erase(stack, job).json()
    assert (erased["erased"], erased["files"], erased["output"], erased["metadata"]) == (True, [], None, None)
    assert stack.stored("inbox") == stack.stored("results") == []
    assert "private" not in json.dumps(stack.services.table.get(job_key(job["id"])))
    assert erase(stack, job).status_code == stack.post_job(body, key="k").status_code == 200
    assert len(stack.provider.ledger) == 1

    # What a Save that was still running writes after the erasure goes too.
    stack.s3.put_object(Bucket=stack.settings.results_bucket, Key=job["files"][0]["key"], Body=b"late")
    stack.skip_ahead(hours=1)
    eventually(lambda: not stack.stored("results"))


def test_an_upload_stays_until_the_last_job_that_uses_it_lets_go(deploy):
    stack = deploy(SELFIE)
    upload_id = stack.upload()
    first, second = (stack.until(analyse(stack, upload_id), "succeeded") for _ in range(2))
    erase(stack, first)
    assert stack.stored("inbox")
    erase(stack, second)
    assert stack.stored("inbox") == []


@pytest.mark.emulator
def test_erasing_an_inbox_job_spares_other_bytes_under_the_same_name(deploy):
    stack, key = deploy(SELFIE), "inbox/colors/face.jpg"
    versions = [stack.put_file(key, data) for data in (b"mine", b"hers", b"mine")]
    eventually(lambda: len(stack.jobs("status=succeeded")) == 2)
    erase(
        stack,
        next(it for it in stack.jobs() if it["metadata"]["sha256"] == hashlib.sha256(b"mine").hexdigest()),
    )
    left, linked = stack.s3.list_object_versions(Bucket=stack.settings.inbox_bucket)["Versions"]
    assert left["VersionId"] == versions[1]
    assert (
        stack.s3.get_object(Bucket=stack.settings.inbox_bucket, Key=linked["Key"])["Body"].read() == b"hers"
    )


@pytest.mark.emulator
def test_uploads_go_a_day_after_their_job_ends_unless_the_preset_says_otherwise(deploy):
    keeper = (
        '[presets.keep]\nprovider = "selfie"\ninput = { imageUrl = "{{file_url}}" }\nkeep_uploads_hours = 100'
    )
    stack = deploy(SELFIE + keeper)
    stack.upload(b"never used")
    stack.put_file("inbox/colors/a.jpg", b"one")
    stack.put_file("inbox/colors/a.jpg", b"one")
    analyse(stack, stack.upload())
    stack.submit({"preset": "keep", "upload_id": stack.upload()})
    eventually(lambda: len(stack.jobs("status=succeeded")) == 3)
    stack.skip_ahead(hours=20)
    stack.sweep()
    assert len(stack.stored("inbox")) == 5 + 3  # Each of the three jobs also has a copy to link to.
    stack.skip_ahead(hours=5)
    eventually(lambda: len(stack.stored("inbox")) == 1 + 1)
    stack.skip_ahead(hours=76)
    eventually(lambda: not stack.stored("inbox"))
    assert all(job["files"] for job in stack.jobs())


@pytest.mark.emulator
def test_a_job_whose_upload_is_gone_is_not_paid_for(deploy):
    stack = deploy(SELFIE)
    stack.provider.inject("submit", Canned(400))
    job = stack.until(analyse(stack, stack.upload()), "failed")
    versions = stack.s3.list_object_versions(Bucket=stack.settings.inbox_bucket)["Versions"]
    (version,) = (it for it in versions if not it["Key"].startswith("uploads/named/"))
    stack.s3.delete_object(
        Bucket=stack.settings.inbox_bucket, Key=version["Key"], VersionId=version["VersionId"]
    )
    stack.act(job, "retry")
    assert stack.until(job, "failed")["error"]["code"] == "upload_missing"
    assert stack.provider.ledger == []


@pytest.mark.emulator
def test_the_upload_policy_fixes_size_type_and_place(deploy):
    stack = deploy(SELFIE)

    def ask(**body):
        return stack.call("POST", "/v1/uploads", body)

    form = ask(content_type="image/png").json()
    conditions = json.loads(base64.b64decode(form["fields"]["policy"]))["conditions"]
    assert ["content-length-range", 1, 100 * 1024 * 1024] in conditions
    assert {"Content-Type": "image/png"} in conditions
    assert {"key": form["fields"]["key"]} in conditions
    assert ask(content_type="text/html").status_code == ask(content_type="image/svg+xml").status_code == 415
    too_large = ask(content_type="image/png", bytes=100 * 1024 * 1024 + 1)
    assert (too_large.status_code, "100 MB" in too_large.json()["detail"]) == (413, True)


def test_the_same_bytes_are_uploaded_once_for_each_owner(deploy):
    stack, body = deploy(SELFIE), {"content_type": "image/png", "sha256": hashlib.sha256(b"x").hexdigest()}
    form = stack.call("POST", "/v1/uploads", body).json()
    requests.post(form["url"], data=form["fields"], files={"file": b"x"}, timeout=30).raise_for_status()
    again = stack.call("POST", "/v1/uploads", body).json()
    assert (form["uploaded"], again["uploaded"], again["upload_id"]) == (False, True, form["upload_id"])
    assert not stack.call("POST", "/v1/uploads", body, token=stack.new_key("other")).json()["uploaded"]


def test_an_end_user_has_only_so_many_uploads_a_day(deploy):
    stack = deploy(SELFIE + "[uploads]\nper_end_user_per_day = 2")
    visitor = stack.call("POST", "/v1/tokens").json()["token"]
    for token, last in ((visitor, 429), (None, 201)):
        replies = [
            stack.call("POST", "/v1/uploads", {"content_type": "image/png"}, token=token) for _ in range(3)
        ]
        assert [reply.status_code for reply in replies] == [201, 201, last]


@pytest.mark.emulator
def test_erasing_an_inbox_job_leaves_no_trace_of_its_files_name(deploy):
    stack, key = deploy(SELFIE), "inbox/colors/a private name.jpg"
    stack.put_file(key, b"a face")
    job = stack.until({"id": stack.report(key)["job_id"]}, "succeeded")
    erase(stack, job)
    assert stack.stored("inbox") == stack.stored("results") == []
    stack.s3.put_object(Bucket=stack.settings.results_bucket, Key=f"reports/{key}.json", Body=b"written late")
    stack.skip_ahead(hours=1)
    eventually(lambda: "private" not in json.dumps(stack.services.table.get(job_key(job["id"]))))
    assert stack.stored("results") == []


@on_both_homes
def test_an_unlinked_result_leaves_the_job_and_its_upload_can_come_again(deploy):
    stack, photo = deploy(SELFIE), b"a photo"
    about = {"content_type": "image/jpeg", "sha256": hashlib.sha256(photo).hexdigest()}

    def upload():
        form = stack.call("POST", "/v1/uploads", about).json()
        requests.post(form["url"], data=form["fields"], files={"file": photo}, timeout=30).raise_for_status()
        return form["upload_id"]

    stack.provider.inject("submit", Drop())
    job = stack.until(analyse(stack, upload()), "unconfirmed")
    found = stack.provider.ledger[0].provider_job_id
    stack.act(job, "resolve", {"provider_job_id": found})
    (file,) = stack.until(job, "succeeded")["files"]
    stack.skip_ahead(hours=25)
    eventually(lambda: stack.services.jobs.require(job["id"]).request.inputs_gone)

    assert stack.act(job, "resolve", {"unlink": found}, token=stack.new_key("app")).status_code == 403
    assert stack.act(job, "resolve", {"unlink": found}).json()["status"] == "unconfirmed"
    eventually(lambda: not stack.stored("results", f"results/{job['id']}/"))
    assert requests.get(file["url"], timeout=30).status_code in (403, 404)
    # Two runs of the chore may each copy it, which makes two versions of one key.
    (moved,) = {it for it in stack.stored("results", "results/unlinked/") if it.endswith(file["name"])}
    results = stack.services.home.results
    assert hashlib.sha256(b"".join(results.read(moved))).hexdigest() == file["sha256"]
    # A data folder keeps no media types.
    assert results.head(moved).content_type in (file["content_type"], "")

    assert stack.act(job, "resolve", {"resubmit": True}).json()["code"] == "request_gone"
    upload()
    stack.act(job, "resolve", {"resubmit": True})
    assert stack.until(job, "succeeded")["attempt"] == 2


def test_erasing_a_job_says_so_if_another_job_keeps_its_photo(deploy):
    stack = deploy(SELFIE)
    photo = {"preset": "colors", "upload_id": stack.upload()}
    first, second = (stack.until(stack.submit(photo), "succeeded") for _ in range(2))

    assert "Uploads that stay" in run(f"delete {first['id']} --yes", stack).output
    assert stack.stored("inbox")
    assert "stay until" not in run(f"delete {second['id']} --yes", stack).output
    assert not stack.stored("inbox")
