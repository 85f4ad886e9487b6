"""`payonce batch`."""

from pathlib import Path
from typing import Annotated

import typer

from payonce.sheets.plan import Choices
from payonce_tools.batch.command import run_batch
from payonce_tools.batch.plan import ReadOptions
from payonce_tools.terminal import arguments, completion, outdated
from payonce_tools.terminal.cost import MaxUsd
from payonce_tools.terminal.exits import misuse
from payonce_tools.terminal.hidden_rows import HiddenRows
from payonce_tools.terminal.options import Json, Tags, Yes


def batch(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="Read this .xlsx, .ods, .csv, .tsv, .txt, .jsonl or .json file, or this folder.",
        ),
    ],
    preset: Annotated[
        list[str],
        typer.Option(
            metavar="NAME",
            autocompletion=completion.presets,
            help="Run each row with this preset. Repeat it to compare presets.",
        ),
    ],
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read this sheet of the workbook.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PARAM=HEADER",
            help="Read a param, or `key`, from the column with this header. Repeat it for each.",
        ),
    ] = None,
    hidden_rows: Annotated[
        HiddenRows | None,
        typer.Option(metavar="skip|run", help="Skip or run a workbook's hidden and filtered rows."),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Read a text file in this encoding, such as Windows-1251."),
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            "--kind", metavar="KIND", help="Run only this kind of a folder's files: image, video or audio."
        ),
    ] = None,
    takes: Annotated[int, typer.Option(min=1, metavar="N", help="Run each row this many times.")] = 1,
    tag: Tags = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the rows and their estimate, and change nothing.")
    ] = False,
    max_usd: MaxUsd = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the jobs, then write a results CSV beside FILE.")
    ] = False,
    download: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Wait, and save each row's files in this folder.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(metavar="TEMPLATE", help='Name the downloads from columns, as in "{scene}_t{take}".'),
    ] = None,
    yes: Yes = False,
    retry_failed: Annotated[
        bool,
        typer.Option(
            "--retry-failed",
            help="Pay for another attempt at each failed row, with its preset as it is now. A chain goes "
            "on from the step that failed.",
        ),
    ] = False,
    redo: outdated.Redo = False,
    keep: outdated.Keep = False,
    withdraw: Annotated[
        bool,
        typer.Option("--withdraw", help="Withdraw the unsent jobs of rows that the sheet no longer has."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a job for each row of a sheet, or each file in a folder.

    Running it again pays only for what has changed. It exits 1 if the sheet is refused, outdated rows need a
    choice, a cap stops it, or a retry or download fails.
    """
    if name is not None and download is None and not dry_run:
        raise misuse("--name names downloads, so it needs --download DIR.")
    if len(set(preset)) < len(preset):
        raise misuse("--preset names the same preset twice. To run each row twice, use --takes 2.")
    if file.is_dir() and (file.is_symlink() or file.name in ("", "..")):
        file = file.resolve()  # The results file goes beside the folder, under the folder's real name.
    raise typer.Exit(
        run_batch(
            file,
            preset,
            reading=ReadOptions(sheet, column or (), takes, hidden_rows, encoding, kind),
            tags=arguments.tags(tag) or {},
            dry_run=dry_run,
            max_usd=max_usd,
            wait=wait or download is not None,
            download=download,
            name=name,
            yes=yes,
            choices=Choices(outdated.choice(redo=redo, keep=keep), retry_failed, withdraw),
            as_json=as_json,
        )
    )
