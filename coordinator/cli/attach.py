"""`tidegate attach-file`."""

from pathlib import Path
from typing import Annotated

import typer

from coordinator.cli.options import Format, Output, finish
from tidegate.errors import InputError

NAME = "tidegate_attach.py"


def attach_file(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path(), output: Output = Format.TEXT
) -> None:
    """Write the one file that a Spark job of your own needs, for `--py-files`."""
    from importlib.resources import files

    try:
        (folder / NAME).write_bytes((files("tidegate") / "spark" / NAME).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {folder / NAME}: {error.strerror}.") from error
    finish(
        output,
        {"file": str(folder / NAME)},
        f"Wrote {folder / NAME}. Give it to spark-submit with --py-files.",
    )
