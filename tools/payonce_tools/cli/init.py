"""`payonce init`."""

import json
from importlib import metadata, resources
from pathlib import Path
from typing import Annotated

import typer

from payonce_tools.cli.exits import Failure

_STARTER_FILES = ("app.py", "cdk.json", "payonce.toml")
_NEXT_STEPS = """
Edit payonce.toml, then, in that folder and in a virtual environment:

  pip install -r requirements.txt
  npx aws-cdk bootstrap        # once for each account and Region
  npx aws-cdk deploy
  payonce secrets set sume
  payonce keys create --admin --stack PayOnce"""


def init(folder: Annotated[Path, typer.Argument(help="Where to write the files.")] = Path(".")) -> None:
    """Write a CDK app that deploys payonce. A file that is already there is left as it is."""
    starter = resources.files("payonce_tools") / "starter"
    files = {name: (starter / name).read_bytes() for name in _STARTER_FILES}
    files["requirements.txt"] = _requirement().encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            verb = "Wrote" if _write_new(folder / name, content) else "Kept your"
            typer.echo(f"{verb} {folder / name}")
    except OSError as error:
        raise Failure(f"Could not write to {error.filename}: {error.strerror}.") from None
    typer.echo(_NEXT_STEPS)


def _write_new(path: Path, content: bytes) -> bool:
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return False
    return True


def _requirement() -> str:
    """Where this very copy was installed from. By bare name, an index could hand out a stranger's package."""
    origin = json.loads(metadata.distribution("payonce").read_text("direct_url.json") or "{}")
    if "url" not in origin:
        return "# Give the address of payonce's repository or wheel:\n# payonce[cdk] @ git+https://...\n"
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f"payonce[cdk] @ {url}\n"
