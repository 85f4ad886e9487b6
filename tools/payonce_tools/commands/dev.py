"""`payonce dev` and `payonce demo`, which run the whole system on this machine."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from payonce.homes.embedded.secrets import variable
from payonce.providers import usual_keys
from payonce_tools.commands.servers import Port, check_outputs_file
from payonce_tools.demo import story
from payonce_tools.terminal import completion, output
from payonce_tools.terminal.exits import misuse, needing_extra

_FASTEST = 10_000


def dev(
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="Use this file instead of ./payonce.toml or the starter presets."),
    ] = None,
    port: Port = 8787,
    speed: Annotated[
        float, Option(metavar="N", help="Make every wait, deadline and schedule N times shorter.")
    ] = 1,
    outputs: Annotated[
        Path | None,
        Option(
            "--outputs-file",
            metavar="FILE",
            help="When ready, write `api_url`, `api_key`, `aws_endpoint`, `inbox_bucket`, `results_bucket` "
            "and `state_machine_arn` to this JSON file.",
        ),
    ] = None,
    real: Annotated[
        list[str] | None,
        Option(
            metavar="PROVIDER",
            autocompletion=completion.providers,
            help="Really pay this provider, with the provider key in the environment. Repeat it for each.",
        ),
    ] = None,
) -> None:
    """Run the AWS deployment on an emulator, with simulated providers. Its jobs are lost when it stops."""
    if not 0 < speed <= _FASTEST:
        raise misuse(f"--speed must be above 0, and at most {_FASTEST}.")

    for name in real or ():
        names = (variable(name), usual_keys.VARIABLES.get(name, ""))
        if not any(os.environ.get(one, "").strip() for one in names):
            raise misuse(f"--real {name} needs its provider key in {variable(name)}.")
    check_outputs_file(outputs)
    # The emulator is on loopback, which a proxy could not reach.
    skipped = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if skipped != "*":
        os.environ["no_proxy"] = ",".join(filter(None, [skipped, "127.0.0.1"]))
    with needing_extra("dev", "local"), output.err.status("Loading AWS's emulator…"):
        from payonce_tools.commands import dev_session
    dev_session.run(config, port, speed, real or [], outputs)


def demo() -> None:
    """Kill a command midway at a simulated provider, and show that running it again does not pay twice.

    It saves two results in ./payonce-demo/, and exits 1 unless each provider charged once. Its photo is
    NASA's public-domain portrait of Eileen Collins.
    """
    story.run(Path("payonce-demo"))
