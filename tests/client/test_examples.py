import runpy
import sys
from pathlib import Path

from payonce_tools.simulator import Simulator
from tests.samples import media
from tests.stack.command_line import run

EXAMPLE = Path(__file__).parents[2] / "examples/from_replicate"


def test_run_twice_the_sdk_pays_twice_and_payonce_once_for_the_same_request(tmp_path, monkeypatch):
    import replicate

    def charges_for_two_runs(script):
        before = len(simulator.ledger)
        for _ in range(2):
            names = runpy.run_path(str(EXAMPLE / script))
            if "client" in names:
                names["client"].close()
            assert Path("winter.jpg").read_bytes() == simulator.result_of().data
            Path("winter.jpg").unlink()
        return simulator.ledger[before:]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["script", "me.jpg"])
    Path("me.jpg").write_bytes(media.IMAGE.data)
    with Simulator("replicate", one_origin=True, duration_seconds=0) as simulator:
        sdk = replicate.Client(simulator.api_key, base_url=simulator.url)
        monkeypatch.setattr(replicate, "run", sdk.run)
        monkeypatch.setenv("no_proxy", "*")
        with sdk._client:
            before = charges_for_two_runs("before.py")

        run("init --local")
        Path("payonce.toml").write_text(
            f'[providers.replicate]\nbase_url = "{simulator.base_url}"\ninterval_seconds = 1\n'
            # Files are uploaded, as to the real Replicate, which could not follow a link to this machine.
            'send_files_by = ["upload"]'
        )
        monkeypatch.delenv("PAYONCE_URL", raising=False)
        monkeypatch.setenv("REPLICATE_API_KEY", simulator.api_key)
        after = charges_for_two_runs("after.py")

    assert (len(before), len(after)) == (2, 1)
    sent = [simulator.books.jobs[it.provider_job_id] for it in (before[0], after[0])]
    assert (
        len(
            {(it.request.path, it.request.json["input"]["prompt"], it.fetched["input_sha256"]) for it in sent}
        )
        == 1
    )
