"""The advert in examples/, from its sheet to its finals and its bill, with commands alone."""

import shutil
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from tests.stack.command_line import connected, run, run_json, said, table
from tests.stack.driver import on_both_homes

EXAMPLE = Path(__file__).parents[2] / "examples/advert"
BATCH = "batch shots.csv --preset shot --download out --name {key}-{step}"
KINDS = {"seed": "still", "text": "voice", "image_url": "clip"}
PRICES = {"still": Decimal("0.003"), "voice": Decimal("0.01"), "clip": Decimal("0.5384")}


def price(**counts):
    return sum(PRICES[kind] * count for kind, count in counts.items())


def take_file(shot, take):
    return Path(f"out/takes/{shot:02}-still-{take}.jpg")


def finals():
    return {file.name: file.read_bytes() for file in Path("out").glob("[0-9]*")}


@on_both_homes
@pytest.mark.timeout(600)
def test_an_advert_is_picked_revised_and_delivered_and_only_what_changed_is_paid_for(
    deploy, monkeypatch, tmp_path, request
):
    stack = connected(deploy((EXAMPLE / "payonce.toml").read_text()), monkeypatch, tmp_path)
    stack.provider.duration_seconds = 0
    # moto is slow, so there the advert has only the shots that are revised below.
    shots = (1, 2, 4, 7, 9) if request.node.get_closest_marker("emulator") else range(1, 13)
    lines = (EXAMPLE / "shots.csv").read_text().splitlines(keepends=True)
    sheet, charged, count = tmp_path / "shots.csv", [], len(shots)
    sheet.write_text("".join(lines[number] for number in (0, *shots)))

    def pays(line, exits=0, **counts):
        """Runs the command under its exact price, which it must refuse to go a cent below."""
        if counts:
            below = max(price(**counts) - Decimal("0.01"), 0)
            assert "--max-usd is" in run(f"{line} --yes --max-usd {below}", stack, exits=1).output
        result = run(f"{line} --yes --wait --max-usd {price(**counts)}", stack, exits=exits)
        new = stack.provider.ledger[len(charged) :]
        charged.extend(new)
        assert Counter(KINDS[name] for charge in new for name in charge.body if name in KINDS) == counts
        return said(result)

    assert "payonce pick FILE" in pays(BATCH, exits=4, still=4 * count)
    assert (len(list(Path("out/takes").glob("*.jpg"))), finals()) == (4 * count, {})
    assert {row["payonce_status"] for row in table()} == {"waiting_for_pick"}
    chosen = {shot: take_file(shot, shot % 4 + 1) for shot in shots}
    # A director may send a copy back under another name.
    names = [shutil.copy(chosen[1], "this-one.jpg"), *list(chosen.values())[1:]]
    pays(f"pick {' '.join(map(str, names))}", voice=count, clip=count)
    pays(f"pick {chosen[2]}")
    pays(BATCH)
    first = finals()

    revisions = {"Tilt up": "Tilt down", "With water.": "With rain.", "A blade scoring": "A razor scoring"}
    for old, new in revisions.items():
        sheet.write_text(sheet.read_text().replace(old, new))
    assert "Waiting for a pick: 1 row." in pays(BATCH, exits=4, clip=1, voice=1, still=4)
    old_take = f"pick out/takes/earlier/{chosen[7].name} --yes"
    assert "its row was edited" in said(run(old_take, stack, exits=1))
    chosen[7], chosen[9] = take_file(7, 1), take_file(9, 3)
    assert "still 3, in place of 2" in pays(f"pick {chosen[7]} {chosen[9]}", clip=2)
    pays(BATCH)

    last = finals()
    assert sorted(last) == [
        f"{shot:02}-{it}" for shot in chosen for it in ("clip.mp4", "still.jpg", "voice.wav")
    ]
    assert all(last[f"{shot:02}-still.jpg"] == file.read_bytes() for shot, file in chosen.items())
    changed = {name.partition(".")[0] for name in last if last[name] != first[name]}
    assert changed == {"02-clip", "04-voice", "07-still", "07-clip", "09-still", "09-clip"}
    total = run_json("usage --by preset", stack)["total"]
    assert (total["attempts"], Decimal(total["estimated_usd"])) == (
        len(charged),
        price(still=4 * count + 4, voice=count + 1, clip=count + 3),
    )
