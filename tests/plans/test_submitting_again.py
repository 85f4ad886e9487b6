"""One job from the command line, a script or an agent, after a stop or an edit."""

import signal
import sys

import pytest

from tests.harness import eventually
from tests.homes.workshop import said

FOX = "submit --preset image -p prompt=fox"


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGKILL])
def test_a_keyless_submit_goes_on_with_the_job_of_one_that_died_and_then_is_a_new_job(workshop, by):
    shop = workshop()
    shop.stopped(f"{FOX} --wait", by=by)
    shop.serve_until_idle()

    assert "goes on with that job" in shop.run(f"{FOX} --wait").text
    assert len(shop.paid_for) == 1
    shop.run(f"{FOX} --wait")
    assert (len(shop.paid_for), list((shop.data / "unreported").iterdir())) == (2, [])


def test_two_live_commands_never_share_a_job(workshop):
    shop = workshop()
    shop.provider.duration_seconds = 600
    commands = [shop.start(f"{FOX} --json")]
    eventually(lambda: shop.paid_for)
    commands.append(shop.start(f"{FOX} --json"))
    eventually(lambda: len(shop.paid_for) == 2)
    for charge in shop.provider.ledger:
        shop.provider.finish(charge.provider_job_id)

    assert len({command.ends().json["id"] for command in commands}) == 2


def test_an_auto_key_asks_for_a_choice_and_a_chosen_key_gives_its_job_and_says_so(workshop):
    shop = workshop()
    first, mine = (shop.run(f"{FOX} {flag} --json").json["id"] for flag in ("--auto-key", "--key mine"))
    shop.edit("painter-1", "painter-2")

    assert shop.run(f"{FOX} --auto-key --json", 1).json["error"]["code"] == "outdated"
    assert shop.run(f"{FOX} --auto-key --redo --dry-run --json").json["estimate_usd"] == "1.00"
    again = shop.run(f"{FOX} --key mine --json")
    assert (again.json["id"], again.json["outdated"]) == (mine, True)
    assert 'input.model was "painter-1", and is now "painter-2".' in said(again)
    assert [shop.run(f"{FOX} --auto-key {it} --json").json["id"] for it in ("--keep", "")] == [first] * 2
    assert len({shop.run(f"{FOX} --auto-key --redo --json").json["id"] for _ in range(2)} - {first}) == 1
    assert [model for model, _ in shop.paid_for] == ["painter-1", "painter-1", "painter-2"]


SCRIPT = """
import sys
from payonce_client import AUTO, Client, Refused
with Client() as client:
    request = {"preset": "image", "params": {"prompt": "fox"}, "if_outdated": sys.argv[1] or None}
    print(client.plan(key=AUTO, **request).must_choose, end=" ")
    try:
        print(client.run(key=AUTO, **request).outdated)
    except Refused as error:
        print(error.code)
"""


def test_a_script_with_auto_is_refused_until_it_chooses(workshop):
    shop = workshop()

    def run(choice=""):
        return shop.command([sys.executable, "-c", SCRIPT, choice], shop.environment).ends().text.strip()

    assert run() == "False False"
    shop.edit("painter-1", "painter-2")
    assert [run(), run("redo"), run()] == ["True outdated", "True False", "False False"]
    assert [model for model, _ in shop.paid_for] == ["painter-1", "painter-2"]


@pytest.mark.parametrize(
    ("name", "size", "code"),
    [("a.png", 500 << 20, "upload_too_large"), ("a.exe", 9, "unsupported_upload_type")],
)
def test_a_dry_run_refuses_a_file_that_the_real_run_would(workshop, name, size, code):
    shop = workshop()
    with (shop.path / name).open("wb") as file:
        file.truncate(size)

    assert shop.run(f"{FOX} -p photo={name} --dry-run --json", 1).json["error"]["code"] == code


def test_an_input_that_is_far_too_large_is_told_the_limit(workshop):
    shop = workshop()
    shop.write("input.json", '{"prompt": "%s"}' % ("x" * 20_000_000))

    for flag in ("", "--dry-run"):
        assert "the limit is 200 KB" in shop.run(f"submit --provider sume --input @input.json {flag}", 1).text
