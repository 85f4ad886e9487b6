"""Editing sheets and presets between commands on one machine. Charges are counted at the provider."""

import re
import shutil
import signal
from decimal import Decimal

from payonce_tools.simulator import Canned
from tests.harness import eventually
from tests.homes.workshop import PRESETS, price, said, shown

IMAGES = "batch a.csv --preset image --yes --download out"
SHOTS = "batch a.csv --preset shot --yes --download out"
ONE_AT_A_TIME = "max_in_flight = 1"


def shots(rows, motion="pan", keyed=False):
    return "key,prompt,motion\n" + "".join(f"{f'k{it}' * keyed},fox {it},{motion}\n" for it in range(rows))


def test_an_edited_model_needs_a_choice_which_yes_does_not_make(workshop):
    shop = workshop()
    shop.write("a.csv", "prompt\nfox\nowl\n")
    shop.run(IMAGES)
    first = shop.files("out")
    shop.edit("painter-1", "painter-2")

    assert shop.run(f"{IMAGES} --json", 1).json["error"]["code"] == "outdated"
    refused = said(shop.run(IMAGES, 1))
    assert 'input.model was "painter-1", and is now "painter-2".' in refused
    assert "add --redo. Estimated cost: $2.00." in refused
    assert shop.run(f"{IMAGES} --redo --max-usd 1 --json", 1).json["error"]["code"] == "over_max_usd"
    counts = [shop.run(f"{IMAGES} {flag} --json").json["counts"]["outdated"] for flag in ("--keep", "")]
    assert (counts, shop.files("out"), len(shop.paid_for)) == ([2, 0], first, 2)

    assert [shop.run(f"{IMAGES} --redo --json").json["estimate_usd"] for _ in range(2)] == ["2.00", "0.00"]
    assert sorted(shop.paid_for[2:]) == [("painter-2", "fox"), ("painter-2", "owl")]
    assert (shop.files("out/earlier"), len(shop.files("out"))) == (first, 2)

    shop.edit("painter-2", "painter-1")
    shop.run(IMAGES)
    assert (shop.files("out"), len(shop.paid_for)) == (first, 4)


def test_a_respelled_cell_is_outdated_and_a_spelled_out_default_is_the_same_job(workshop):
    shop = workshop()
    shop.write("a.csv", "prompt,steps\n007,\nowl,\n")
    shop.run(IMAGES)

    for sheet in ("007,\nowl,20", "007,\nowl,30", "007,\nowl,20"):
        shop.write("a.csv", f"prompt,steps\n{sheet}\n")
        shop.run(IMAGES)
    assert len(shop.paid_for) == 3

    shop.edit("007", "7", "a.csv")
    assert 'input.prompt was "007", and is now "7".' in said(shop.run(IMAGES, 1))
    shop.run(f"{IMAGES} --redo")
    assert shop.paid_for[3:] == [("painter-1", "7")]


def test_a_results_file_keeps_the_job_of_a_row_that_spelled_out_a_default(workshop):
    shop = workshop()
    for sheet in ("fox,\nowl,", "fox,\nowl,20"):
        shop.write("a.csv", f"prompt,steps\n{sheet}\n")
        shop.run(IMAGES)

    for name in ("a.results.csv", "a.results.results.csv"):
        shop.run(IMAGES.replace("a.csv", name))
    assert len(shop.paid_for) == 2

    shop.edit("owl", "elk", "a.results.csv")
    shop.run(IMAGES.replace("a.csv", "a.results.csv"))
    assert shop.paid_for[2:] == [("painter-1", "elk")]


def test_failed_rows_are_redone_with_the_mended_model_and_a_plain_retry_says_that_it_is_not(workshop):
    shop = workshop()
    shop.write("a.csv", "key,prompt\n1,fox\n2,owl\n3,elk\n")
    shop.provider.inject("submit", Canned(400), times=3)
    shop.run(IMAGES, 3)
    shop.edit("painter-1", "painter-2")
    shop.write("a.csv", "key,prompt\n1,fox\n2,owl\n")

    assert "--retry-failed redoes the 2 that failed" in said(shop.run(IMAGES, 3))
    asked = said(shop.run("retry --batch a.csv", 1))
    assert "Retry 2 jobs?" in asked
    assert "The old request is sent again for 2" in asked
    shop.run(f"{IMAGES} --retry-failed")
    assert "nothing to retry" in shop.run("retry --batch a.csv --yes").text
    assert sorted(shop.paid_for) == [("painter-2", "fox"), ("painter-2", "owl")]


def test_unsent_steps_are_in_the_price_and_serve_buys_nothing_that_was_replaced(workshop):
    shop = workshop(settings=ONE_AT_A_TIME, more="[caps.deployment]\njobs_per_day = 8")
    shop.write("a.csv", shots(4, "wrong"))
    shop.stopped(SHOTS, at_submit=2)
    stills = len(shop.paid_for)
    shop.write("a.csv", shots(4))

    assert shop.run(f"{SHOTS} --max-usd 1 --json", 1).json["error"]["code"] == "over_max_usd"
    mended = shop.run(SHOTS)
    assert shown(mended) == price(shop.paid_for[stills:]) == 4 - stills + Decimal("0.4")
    assert "about to be sent" not in shop.serve_until_idle().text
    assert sorted(prompt for _, prompt in shop.paid_for) == [*(f"fox {it}" for it in range(4)), *["pan"] * 4]


def test_a_folder_that_is_restored_from_a_copy_shows_what_it_would_send(workshop):
    shop = workshop(settings=ONE_AT_A_TIME)
    shop.write("a.csv", "prompt\n" + "".join(f"fox {it}\n" for it in range(5)))
    shop.provider.duration_seconds = 600
    command = shop.start(IMAGES)
    eventually(lambda: len(shop.statuses()) == 5 and "running" in shop.statuses().values())
    command.send_signal(signal.SIGINT)
    command.ends(130)
    shutil.copytree(shop.path, restored := shop.path.with_name("restored"))
    shop.path = restored

    found = shop.run(f"{IMAGES} --dry-run --json").json
    assert (found["counts"]["unsent"], found["estimate_usd"], found["other_unsent"]) == (4, "4.00", [])
    assert shop.run("batch a.csv --preset image --json", 1).json["error"]["code"] == "not_confirmed"


def test_dropped_rows_stay_until_they_are_withdrawn_and_a_renamed_sheets_are_pointed_out(workshop):
    shop = workshop(settings=ONE_AT_A_TIME)
    shop.write("a.csv", "prompt\n" + "".join(f"monday {it}\n" for it in range(4)))
    shop.provider.duration_seconds = 600
    command = shop.start(IMAGES)
    eventually(lambda: len(shop.statuses()) == 4 and "running" in shop.statuses().values())
    command.send_signal(signal.SIGINT)
    command.ends(130)
    shop.provider.finish()
    shop.provider.duration_seconds = 0

    shop.write("a.csv", "prompt\nmonday 0\nmonday 1\ntuesday\n")
    assert "Still to be paid for: the unsent work of 2 dropped rows, at $2.00." in said(shop.run(IMAGES))
    assert shop.run(f"{IMAGES} --dry-run --json").json["counts"]["dropped"] == 2

    shop.write("b.csv", "prompt\nmonday 2\n")
    preview = said(shop.run("batch b.csv --preset image --dry-run"))
    (advice,) = re.findall(
        r"1 job of a.csv with image, at \$1.00. To take them back: payonce (\S+ \S+)", preview
    )
    assert "Withdrew 2 jobs." in shop.run(f"{advice} --yes").text
    shop.serve_until_idle()
    assert sorted(prompt for _, prompt in shop.paid_for) == ["monday 0", "monday 1", "tuesday"]
    assert shop.run("batch b.csv --preset image --yes --json").json["counts"]["new"] == 1


def test_serve_says_what_it_is_about_to_buy(workshop):
    shop = workshop(settings=ONE_AT_A_TIME)
    shop.write("a.csv", shots(2))
    shop.stopped(SHOTS)
    before = len(shop.paid_for)

    server = shop.serve_until_idle()
    assert "of a.csv with shot" in server.text
    assert shown(server) == price(shop.paid_for[before:]) > 0


def test_a_cap_buys_whole_rows_and_the_preview_says_how_many(workshop):
    shop = workshop(more="[caps.deployment]\nusd_per_day = 5")
    shop.provider.price_usd = "0.55"
    shop.write("a.csv", shots(50))

    command = shop.run(SHOTS, 1)
    assert "Today's caps have room for 4 of the 50 rows to pay for, at $4.40." in said(command)
    assert (len(shop.files("out")), len(shop.paid_for)) == (4, 8)


def test_a_row_is_redone_only_once_its_job_has_ended(workshop):
    shop = workshop()
    shop.write("a.csv", "prompt\nfox\n")
    shop.provider.duration_seconds = 600
    shop.stopped(IMAGES)
    shop.edit("painter-1", "painter-2")

    command = shop.start(f"{IMAGES} --redo")
    eventually(lambda: "Waiting" in command.text)
    assert shop.paid_for == [("painter-1", "fox")]
    shop.provider.duration_seconds = 0
    shop.provider.finish()
    command.ends()
    (data,) = shop.files("out").values()
    assert (data, len(shop.paid_for)) == (
        shop.provider.result_of(shop.provider.ledger[1].provider_job_id).data,
        2,
    )


def test_sheets_with_one_name_and_presets_of_one_sheet_keep_their_own_files(workshop):
    shop = workshop()
    for episode in ("ep1", "ep2"):
        shop.write(f"{episode}/shots.csv", f"prompt\n{episode}\n")
        shop.run(f"batch {episode}/shots.csv --preset image --yes --download out")
    assert (len(shop.files("out")), (shop.path / "out/earlier").exists()) == (2, False)

    lines = (
        f"batch ep1/shots.csv --preset {it} --yes --wait --json" for it in ("animate", "image", "animate")
    )
    assert [shop.run(line).json["results_file"] for line in lines] == [
        "ep1/shots.animate.results.csv",
        "ep1/shots.results.csv",
        "ep1/shots.animate.results.csv",
    ]


def test_the_preview_says_where_it_pays_and_why_each_row_costs_money(workshop, deploy):
    shop = workshop()
    shop.write("a.png", b"first")
    shop.write("a.csv", "key,prompt,photo\n1,fox,a.png\n2,owl,\n3,elk,\n")
    assert f"It pays sume from this machine, with {shop.data}." in said(shop.run(IMAGES))
    shop.write("a.png", b"second")
    shop.write("a.csv", "key,prompt,photo\n0,yak,\n1,fox,a.png\n2,bat,\n3,elk,\n")

    rows = shop.run(f"{IMAGES} --dry-run --json").json["rows"]
    assert [row["why"] for row in rows] == ["new row", "changed file", "changed cell", None]

    other = deploy("[providers.sume]\n" + PRESETS)
    shop.environment |= {"PAYONCE_URL": other.api_url, "PAYONCE_API_KEY": other.api_key}
    for line in (f"{IMAGES} --json", "submit --preset image -p prompt=fox"):
        assert f"works through {other.api_url}, and not in {shop.data}." in said(shop.run(line))
