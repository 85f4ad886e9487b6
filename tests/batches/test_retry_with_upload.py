import hashlib

from tests.samples.sheets import STUDIO
from tests.world import World


def test_a_failed_job_whose_upload_was_deleted_can_be_retried_once_it_is_uploaded_again():
    world, photo = World(STUDIO), b"a photo"

    def upload():
        request = {"content_type": "image/png", "sha256": hashlib.sha256(photo).hexdigest()}
        form = world.request("POST", "/v1/uploads", request).json
        world.put_file(form["fields"]["key"], photo)
        return form["upload_id"]

    world.provider.fail_jobs = True
    job = world.post_job("a", {"preset": "clip", "params": {"prompt": "rain", "image": upload()}}).json
    world.clock.run_for(2 * 86_400)
    world.provider.fail_jobs = False
    retry = f"/v1/jobs/{job['id']}/retry"
    assert world.request("POST", retry).json["code"] == "request_gone"

    upload()

    assert world.request("POST", retry).status == 202
    assert len(world.final_ledger()) == 2
    assert world.job(job["id"]).status == "succeeded"
    world.clock.run_for(2 * 86_400)
    assert list(world.s3.keys("inbox")) == []
