"""A folder of files as a batch."""

import os
from pathlib import Path

import pytest

from tests.samples.sheets import RIVALS
from tests.stack.command_line import batch, connected, rows, said, table
from tests.stack.driver import on_both_homes
from tests.stack.sheets import charges

RUN = "--preset describe -y --wait"


@pytest.fixture
def stack(deploy, monkeypatch, tmp_path):
    return connected(deploy(RIVALS), monkeypatch, tmp_path)


def put(*names, content=""):
    for name in names:
        path = Path("photos", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(name + content))


@on_both_homes
def test_only_added_and_replaced_files_are_paid_for(stack):
    put("b.jpg", "c.JPG", "2026/May/été 1.png", "notes.txt", ".hidden.jpg", ".cache/a.jpg", "._b.jpg")
    assert "Left out 1 file of other types: .txt." in said(batch(None, RUN, "photos/"))
    paths = ["photos/b.jpg", "photos/c.JPG", "photos/2026/May/été 1.png"]
    assert ([line["file"] for line in table("photos.results.csv")], charges(stack)) == (paths, 3)

    put("a.jpg")
    put("c.JPG", content="retouched")
    Path("photos/b.jpg").rename("photos/moved.jpg")
    again = rows(None, RUN, name="photos")

    assert [row["why"] for row in again] == ["new row", "changed file", None, None]
    assert (len(table("photos.results.csv")), charges(stack)) == (4, 5)
    assert [it["job_id"] for it in rows(None, RUN, name="photos.results.csv")] == [
        it["job_id"] for it in again
    ]
    assert charges(stack) == 5


@pytest.mark.parametrize("place", ["out", "."])
def test_its_own_downloads_are_no_input(stack, monkeypatch, place):
    put("a.mp4", "b.mp4")
    monkeypatch.chdir("photos")
    line = f"{RUN} --download {place} --name {{file}}-done"

    batch(None, line, ".")
    Path("a.mp4").write_bytes(b"replaced")
    batch(None, line, ".")
    batch(None, RUN, ".")

    assert (len(list(Path(place, "earlier").iterdir())), charges(stack)) == (1, 3)
    assert [it["file"] for it in table("../photos.results.csv")] == ["photos/a.mp4", "photos/b.mp4"]


def test_the_downloads_of_another_batch_are_inputs(stack):
    batch("prompt\nA harbour\nRain", "--preset fast -y --download clips")
    batch("prompt\nA harbour\nSnow", "--preset fast -y --download clips")

    assert len(rows(None, RUN, name="clips")) == 2


def test_a_name_that_is_not_unicode_or_looks_like_a_formula_is_run(stack):
    put(os.fsdecode(b"caf\xe9.jpg"), "=1+1.jpg")

    batch(None, f"{RUN} --download out", "photos")

    assert (len(table("photos.results.csv")), charges(stack)) == (2, 2)


def test_what_is_in_doubt_is_refused_unpaid(stack):
    def refusal(line=RUN, exits=1):
        return said(batch(None, line, "photos", exits=exits))

    put("notes.txt")
    assert "the folder has no file of a type in uploads.content_types" in refusal()
    put("a.jpg", "b.jpg", "a.mov")
    assert "has 2 image files and 1 video file; say which to run, as with --kind image" in refusal()
    assert "has no audio file; it has 2 image files" in refusal(f"{RUN} --kind audio")
    assert "this preset takes none" in refusal("--preset fast -y")
    assert "are for a sheet" in refusal(f"{RUN} --sheet A", exits=2)
    Path("photos/empty.jpg").touch()
    assert "'photos/empty.jpg' is empty" in refusal(f"{RUN} --kind image")
    assert charges(stack) == 0

    batch(None, f"{RUN} --kind video", "photos")
    assert charges(stack) == 1
