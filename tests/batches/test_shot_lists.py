"""Sheets of chains, takes and revisions, from the command line and from S3 alike."""

import hashlib
import re
from pathlib import Path

import pytest

from payonce.core import limits
from payonce_tools.simulator import Canned
from tests.batches.watcher import Watcher
from tests.samples.chain_presets import ALL_THREE, THREE_STEPS, config_text
from tests.samples.workbooks import xlsx
from tests.stack.command_line import batch, connected, rows, said
from tests.stack.sheets import charges, job_ids, upload
from tests.world import World


@pytest.fixture
def stack(deploy, monkeypatch, tmp_path):
    return connected(deploy(config_text()), monkeypatch, tmp_path)


def listing(folder="out"):
    return {it.stem: it.read_bytes() for it in Path(folder).glob("[!.]*") if it.is_file()}


def stills(world, sheet):
    report = world.take_sheet("shots.csv", f"prompt,motion,seconds\n{sheet}", "shot")
    world.final_ledger()
    return [world.get(it)["steps"][0]["job_id"] for it in job_ids(report)]


def test_an_edited_row_keeps_its_own_image_and_no_two_rows_share_one():
    world = World(THREE_STEPS)
    first = stills(world, "fox,pan,\nfox,zoom,\nfox,zoom,\nfox,zoom,5")
    assert (len(set(first)), len(world.paid_for)) == (4, 12)

    assert stills(world, "fox,zoom,5\nfox,tilt,\nfox,zoom,\nfox,zoom,") == [first[it] for it in (3, 0, 1, 2)]
    assert world.paid_for[12:] == ALL_THREE[1:]


def test_rows_share_no_image_when_the_intake_is_cut_off_again_and_again():
    world = World(THREE_STEPS)
    watcher = Watcher(world, cut_every=17)

    assert len(set(stills(world, "".join(f"fox,move {it},\n" for it in range(8))))) == 8
    assert watcher.cuts > 1
    assert len(world.paid_for) == 24


def test_a_raised_revision_makes_rows_new_and_pays_from_that_step_on():
    world = World(THREE_STEPS)
    first = stills(world, "fox,pan,")

    world.reconfigure(config_text().replace("[presets.animate]", "[presets.animate]\nrevision = 2"))
    assert (stills(world, "fox,pan,"), world.paid_for[3:]) == (first, ALL_THREE[1:])
    world.reconfigure(config_text().replace("[presets.shot]", "[presets.shot]\nrevision = 2"))
    stills(world, "fox,pan,")
    assert world.paid_for[5:] == ALL_THREE


def test_the_question_has_the_whole_price_and_what_is_reused(stack):
    first = rows("prompt,motion\nfox,pan\nfox,zoom", "--preset shot -y --wait")
    book = xlsx([["prompt", "motion", "Duration"], ["fox", "tilt", 9], ["fox", "zoom", 9]])

    asked = said(batch(book, "--preset shot", "a.xlsx", exits=1))
    assert "2 new still fox tilt 5 (default)" in asked
    assert "Pay for 2 steps of 1 chain (1 reused), about $0.70, at sume?" in asked
    assert rows(None, "--preset shot -y --wait", name="a.xlsx")[1]["job_id"] == first[1]["job_id"]
    assert charges(stack) == 8
    assert Path("a.xlsx").read_bytes() == book


def test_retrying_a_failed_chain_pays_from_its_stopped_step(stack):
    provider = stack.provider
    provider.choose_fault = lambda route: Canned(400) if route == "submit" and provider.ledger else None
    batch("prompt,motion\nfox,pan", "--preset shot -y --wait", exits=3)
    provider.choose_fault = lambda route: None

    again = said(batch(None, "--preset shot -y --wait --retry-failed"))

    assert "2 steps to pay for at sume, and 1 reused. Estimated cost: $0.70." in again
    assert [it.body["model"] for it in provider.ledger] == ALL_THREE


def test_one_more_take_pays_for_one_and_the_results_are_the_same_batch(stack):
    first = rows("prompt\nfox", "--preset image -y")
    two = rows(None, "--preset image -y --takes 2")
    assert charges(stack) == 2
    three = rows(None, "--preset image -y --takes 3 --wait")

    assert [it["job_id"] for it in three[:2]] == [first[0]["job_id"], two[1]["job_id"]]
    again = rows(None, "--preset image -y", name="shots.results.csv")
    assert [(it["take"], it["job_id"]) for it in again] == [(it["take"], it["job_id"]) for it in three]
    assert charges(stack) == 3
    assert "more than 10,000 jobs" in said(batch(None, "--preset image --takes 10001", exits=1))


def test_the_folder_shows_the_sheet_as_it_stands_and_loses_nothing(stack):
    line = "--preset image -y --download out --name {scene}_t{take}"
    batch("Scene,prompt\n../a,fox\nb,owl\nc,elk", line)
    first = listing()
    assert first.keys() == {"a_t1", "b_t1", "c_t1"}
    next(Path("out").glob("c_t1*")).write_bytes(b"retouched")
    Path("out/mine.txt").write_bytes(b"mine")

    edited = rows("Scene,prompt\na,hare\nb,owl\nc,moose", line)
    now = listing()
    assert now.keys() == {"a_t1", "b_t1", "c_t1", "mine", f"c_t1-{edited[2]['job_id'][4:16]}"}
    assert (now["c_t1"], now["b_t1"]) == (b"retouched", first["b_t1"])
    assert now["a_t1"] != first["a_t1"]
    assert listing("out/earlier") == {"a_t1": first["a_t1"]}

    batch("Scene,prompt\nb,fox\na,owl", line)
    batch("Scene,prompt\nx,fox2\nX,fox3", line, "other.csv")
    last = listing()
    assert (last["b_t1"], last["a_t1"], last["mine"]) == (first["a_t1"], first["b_t1"], b"mine")
    assert len([it for it in last if re.fullmatch("[xX]_t1-[0-9a-f]{12}", it)]) == 2
    assert sorted(listing("out/earlier").values()) == sorted(
        now[it] for it in now.keys() - last.keys() | {"a_t1"}
    )
    assert charges(stack) == 7


def test_hidden_rows_are_paid_for_only_if_the_user_says_so(stack):
    data = xlsx([["prompt"], ["a"], ["b"]], lambda sheet: setattr(sheet.row_dimensions[2], "hidden", True))

    refused = batch(data, "--preset image -y", "a.xlsx", exits=1)
    assert "1 (row 2). Add --hidden-rows skip" in said(refused)
    assert charges(stack) == 0
    for choice, paid in (("skip", 1), ("run", 2)):
        batch(data, f"--preset image -y --hidden-rows {choice}", "a.xlsx")
        assert charges(stack) == paid


@pytest.mark.parametrize(
    ("flag", "logged", "released", "new"),
    [
        ("", True, "สว-สด-", "नमस्ते-"),
        ("", False, "สว-สด-", "नमस्ते-"),
        ("--name {prompt}", True, "สว_สด", "नमस्ते"),
    ],
)
def test_names_keep_their_vowels_and_files_saved_without_them_stay(stack, flag, logged, released, new):
    line, log = f"--preset image -y --download out {flag}", Path("out", ".payonce-downloads.jsonl")
    batch("prompt\nสวัสดี", line)
    (file,) = Path("out").glob("สวัสดี*")
    file = file.rename(str(file).replace("สวัสดี", released.strip("-")))
    log.write_text(log.read_text("utf-8").replace("สวัสดี", released.strip("-")) * logged, "utf-8")

    batch("prompt\nสวัสดี\nनमस्ते", line)

    assert sorted(Path("out").glob("[!.]*")) == [*Path("out").glob(f"{new}*"), file]
    assert len(listing()) == charges(stack) == 2


def test_a_bad_flag_is_refused_before_anything_is_paid_for(stack):
    for flags, says in {
        "--download out --name {shot}": "not one of: prompt,",
        "--download out --name ../{row}": "no folder",
        "--name {row}": "needs --download",
        "--sheet A": "for a workbook",
        "--column promt=A": "not one of: prompt, key",
    }.items():
        assert says in said(batch("prompt\nfox", f"--preset image -y {flags}", exits=2))
    assert stack.jobs() == []


def test_repeats_and_a_changed_key_column_are_pointed_out_before_paying(stack):
    assert "Repeats of another row: 1 (row 3)" in said(batch("id,prompt\n1,fox\n2,fox", "--preset image -y"))
    hint = "new only because the `key` column was added, removed or renamed: 2 rows."

    assert hint in " ".join(batch("key,prompt\n1,fox\n2,fox", "--preset image", exits=1).stderr.split())
    batch("key,prompt\n1,owl\n2,elk", "--preset image -y")
    assert hint in said(batch("shot,prompt\n1,owl\n2,elk", "--preset image --dry-run"))
    assert "`key` column" not in said(batch("key,prompt\n1,owl\n2,hare", "--preset image --dry-run"))


def test_a_jobs_result_in_a_cell_is_known_by_its_bytes_and_is_not_uploaded(stack):
    (made,) = rows("prompt\nfox", "--preset image -y --download out")
    source = made["job_id"]
    name = stack.get({"id": source})["files"][0]["name"]

    (clip,) = rows(f"prompt,image\npan,job:{source}", "--preset animate -y --wait")
    assert stack.stored("inbox", "uploads/") == []
    for cell in (made["files"][0], f"job:{source}/{name}"):
        assert rows(f"prompt,image\npan,{cell}", "--preset animate -y")[0]["job_id"] == clip["job_id"]
    assert charges(stack) == 2

    bad = said(batch(f"prompt,image\na,job:job_00\nb,job:{source}/no.png", "--preset animate -y", exits=1))
    assert re.search(f"row 2, .* names no job .*row 3, .*{name}", bad)


def test_a_row_that_has_its_job_outlives_the_job_that_its_file_came_from(stack):
    source = rows("prompt\nfox", "--preset image -y --wait")[0]["job_id"]
    sheet = f"file\njob:{source}"
    (first,) = rows(sheet, "--preset upscale -y --wait")
    stack.call("DELETE", f"/v1/jobs/{source}")

    assert rows(sheet, "--preset upscale -y")[0]["job_id"] == first["job_id"]
    refused = said(batch(f"{sheet}\njob:{source}", "--preset upscale -y", exits=1))
    assert ("row 2" in refused, bool(re.search("row 3, .* is erased", refused))) == (False, True)
    assert charges(stack) == 2


def test_in_s3_too_a_row_that_has_its_job_outlives_its_source():
    world = World(THREE_STEPS)
    source = world.run("a", {"preset": "image", "params": {"prompt": "fox"}})
    sheet = f"prompt,image\na,job:{source['id']}"
    first = world.take_sheet("a.csv", sheet, "animate")
    world.at_rest(job_ids(first)[0])
    world.erase(source)

    assert job_ids(world.take_sheet("b.csv", sheet, "animate")) == job_ids(first)
    refused = world.take_sheet("c.csv", f"{sheet}\nb,job:{source['id']}", "animate")
    assert ([it["row"] for it in refused["problems"]], len(world.final_ledger())) == ([3], 2)


def test_s3_takes_a_jobs_result_too_and_refuses_one_that_is_not_there():
    world = World(THREE_STEPS)
    source = world.run("a", {"preset": "image", "params": {"prompt": "fox"}})

    bad = world.take_sheet("a.csv", f"prompt,image\na,job:job_00\nb,job:{source['id']}/no.png", "animate")
    assert [it["row"] for it in bad["problems"]] == [2, 3]
    world.take_sheet("a.csv", f"prompt,image\na,job:{source['id']}", "animate")
    sent = world.s3.follow(world.final_ledger()[1].body["image_url"]).data
    assert hashlib.sha256(sent).hexdigest() == source["files"][0]["sha256"]


@pytest.mark.emulator
def test_s3_and_the_command_line_make_the_same_chains(deploy, monkeypatch, tmp_path):
    chain = """
        [presets.again]
        revision = 2
        params.image = { type = "file" }
        steps = [{ name = "final", preset = "upscale", params = { file_url = "{{image}}" } }]
    """
    stack = connected(deploy(config_text(more=chain)), monkeypatch, tmp_path)
    with monkeypatch.context() as patch:  # The list of files is stored apart from its job, as a long one is.
        patch.setattr(limits, "INLINE_BLOB_BYTES", 200)
        source = stack.until(stack.submit({"preset": "image", "params": {"prompt": "fox"}}), "succeeded")
    sheet = f"key,image\na,job:{source['id']}"

    first = job_ids(upload(stack, "a.csv", sheet, preset="again"))

    assert [it["job_id"] for it in rows(sheet, "--preset again -y")] == first
    assert charges(stack) == 2
