"""A project on one machine whose presets and sheets a test edits between real commands."""

import hashlib
import re
from decimal import Decimal
from functools import partial
from urllib.parse import unquote

from tests.homes.project import Project

PRESETS = """
[[prices.sume]]
model = "painter*"
usd = "1.00"
[[prices.sume]]
model = "animator*"
usd = "0.10"

[presets.image]
provider = "sume"
input = { model = "painter-1", prompt = "{{prompt}}", image_url = "{{photo}}", steps = "{{steps}}" }
params.prompt = { type = "string" }
params.photo = { type = "file", optional = true }
params.steps = { type = "integer", default = 20 }
[presets.animate]
provider = "sume"
input = { model = "animator-1", prompt = "{{prompt}}", image_url = "{{image}}" }
params.prompt = { type = "string" }
params.image = { type = "file", optional = true }

[presets.shot]
params.prompt = { type = "string" }
params.motion = { type = "string" }
params.photo = { type = "file", optional = true }
[[presets.shot.steps]]
name = "still"
preset = "image"
params = { prompt = "{{prompt}}", photo = "{{photo}}" }
[[presets.shot.steps]]
name = "clip"
preset = "animate"
params = { prompt = "{{motion}}", image = "{{still.file}}" }
"""


def open_workshop(path, settings="", more=""):
    project = Project(path, "sume", settings=f"learn = false\n{settings}", seconds=0, forked=True)
    with (path / "payonce.toml").open("a") as config:
        config.write(PRESETS + more)
    project.provider.dialect.fetches_input = True
    project.provider.fetch_input = partial(_fetch, project.data)
    return project


def _fetch(data, link):
    """Reads from the disk, since a link dies with the command that served it, and a vendor's would not."""
    place = data / re.search(r"(results/job_|uploads/)[^?]+", unquote(link))[0]
    file = place if place.is_file() else next(place.iterdir())  # An upload is a folder of versions.
    return {"input_sha256": hashlib.sha256(file.read_bytes()).hexdigest()}


def origin_of(provider, sha256):
    """Returns the request that the provider made these bytes from, and its input file's hash."""
    for job in provider.books.jobs.values():
        if hashlib.sha256(provider.result_of(job.id).data).hexdigest() == sha256:
            return job.request.json, job.fetched.get("input_sha256")
    raise AssertionError("The provider never made this file.")


def price(charges):
    return sum(Decimal("1.00" if model.startswith("painter") else "0.10") for model, _ in charges)


def shown(command):
    """Returns the price that the command showed before paying, or 0 if it showed none."""
    found = re.search(
        r"^(?:\d+ (?:row|pick)s?\b|Unsent jobs).*Estimated cost: \$([\d.]*\d)", command.text, re.MULTILINE
    )
    return Decimal(found[1]) if found else Decimal(0)


def said(command):
    return " ".join(command.text.split())
