"""The commands, when a result has been deleted or is in doubt."""

import shutil

from payonce_tools.simulator import Canned

BATCH = "batch shots.csv --preset luma --yes --download"


def test_doctor_sees_it_and_a_download_fetches_it_again_or_fails(new_project):
    local = new_project("luma", seconds=0)
    (local.path / "shots.csv").write_text("prompt\nfox")
    local.run(f"{BATCH} first")
    (folder,) = (local.data / "results").iterdir()

    for line in (f"download {folder.name} second", f"resume {folder.name}", f"{BATCH} third"):
        shutil.rmtree(folder)
        assert f"saved files are gone: 1 ({folder.name})" in local.run("doctor").text
        local.run(line)
        assert len(list(folder.glob("*-1.*"))) == 1
    assert "Every saved file is there" in local.run("doctor").text

    shutil.rmtree(folder)
    local.provider.inject("poll", Canned(404), times=None)
    assert "result_" not in local.run(f"{BATCH} third").text  # That folder still has the file.
    assert "could not be fetched again" in local.run(f"{BATCH} fourth", 1).text
    assert len(local.provider.ledger) == 1


def test_a_batch_with_a_file_in_doubt_needs_a_person_and_saves_it_once_accepted(new_project):
    local = new_project("luma", seconds=0)
    local.provider.inject("download", Canned(200, bytes(range(256))), times=None)
    (local.path / "shots.csv").write_text("prompt\nfox")

    assert "needs you (a file is in doubt)" in local.run(f"{BATCH} out", 4).text
    assert list((local.path / "out").glob("fox*")) == []
    local.run("resolve --batch shots.csv --accept --yes")
    local.run(f"{BATCH} out")
    assert (len(list((local.path / "out").glob("fox*"))), len(local.provider.ledger)) == (1, 1)
