"""Training curves, through DVCLive."""

from collections.abc import Callable
from pathlib import Path

from m4c.pipeline.base.errors import UserError

Log = Callable[[dict[str, float]], None]


def curve_logger(folder: Path) -> Log:
    """A resumed run logs its earlier validations again, so the curves never have gaps or repeats."""
    from dvclive import Live

    # DVCLive deletes any params.yaml, dvc.yaml, metrics.json and report that it finds there.
    found = {path.name for path in folder.glob("[!.]*")}
    if found - {"plots", "metrics.json"} or found == {"metrics.json"}:
        raise UserError(f"{folder} holds other files than training curves. Choose another --logs.")
    live = Live(str(folder), save_dvc_exp=False, dvcyaml=False)

    def log(row: dict[str, float]) -> None:
        live.step = int(row["step"])
        for name in ("loss", "accuracy", "anls"):
            live.log_metric(name, row[name])
        live.make_summary()

    return log
