"""`skillway protos`."""

from pathlib import Path
from typing import Annotated

import typer


def protos(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write the .proto files, for a client in any language."""
    from importlib.resources import files

    from skillway.contracts.errors import SkillwayError

    # They import each other by this path.
    target = folder / "skillway" / "protos"
    sources = [file for file in files("skillway.protos").iterdir() if file.name.endswith(".proto")]
    try:
        target.mkdir(parents=True, exist_ok=True)
        for source in sources:
            (target / source.name).write_bytes(source.read_bytes())
    except OSError as error:
        raise SkillwayError(
            f"Cannot write to {target}: {error.strerror}. Choose another folder."
        ) from None
    print(f"Wrote {len(sources)} files to {target}. Use {folder} as the import path.")
