"""Training curves, in DVCLive's layout, which `dvc plots` and `dvc metrics` read.

DVCLive itself is not used: it empties the folder that it is given, and sets DVC up in any git repository that it is in.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import write_json
from m4c.pipeline.base.outputs import Reads, check_folder, claimed, output_folder

Log = Callable[[dict[str, float]], None]

CURVES = {name: f"plots/metrics/{name}.tsv" for name in ("loss", "accuracy", "anls")}
SUMMARY = "metrics.json"
FILES = [*CURVES.values(), SUMMARY]


@contextmanager
def curve_logger(folder: Path, reads: Reads = ()) -> Iterator[Log]:
    """A resumed run logs its earlier validations again, so the curves never have gaps or repeats."""
    rows: list[dict[str, float]] = []

    def log(row: dict[str, float]) -> None:
        rows.append(row)
        _write(folder, rows)

    with claimed(folder):
        try:
            check_folder(folder, FILES, reads, _earlier_curves(folder), kind="curves")
        except UserError as error:
            raise UserError(f"{error} The curves go to the folder that --logs names.") from None
        yield log
        if not rows:  # a network that is not trained has none, but DVC expects the files
            _write(folder, rows)


def _write(folder: Path, rows: list[dict[str, float]]) -> None:
    with output_folder(folder, ours=_earlier_curves(folder), kind="curves") as draft:
        for name, file in CURVES.items():
            (draft / file).parent.mkdir(parents=True, exist_ok=True)
            (draft / file).write_text(f"step\t{name}\n" + "".join(f"{row['step']}\t{row[name]}\n" for row in rows))
        write_json(draft / SUMMARY, {name: rows[-1][name] for name in (*CURVES, "step")} if rows else {})


def _earlier_curves(folder: Path) -> list[str]:
    """Curves without a receipt are known by their content: exactly these four files' keys and headers."""
    try:
        keys = set(json.loads((folder / SUMMARY).read_bytes()))
        headers = {name: (folder / file).read_text().partition("\n")[0] for name, file in CURVES.items()}
    except (OSError, ValueError, TypeError):
        return []
    return FILES if keys == {*CURVES, "step"} and headers == {name: f"step\t{name}" for name in CURVES} else []
