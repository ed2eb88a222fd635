"""`compare`: trains several networks on the same features and seeds, and tabulates their scores."""

import json
import re
import statistics
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from m4c.model.data.examples import answerable
from m4c.model.networks import network_class
from m4c.model.params import Params
from m4c.model.scoring.evaluate import run_evaluation
from m4c.model.training.processes import join
from m4c.model.training.train import train as train_model
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import fingerprint, write_json, writing
from m4c.pipeline.base.settings import build_settings
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.reader import Store

# What an entry may change. The features are given, and all entries must be scored on the same questions in one way.
SECTIONS = ("model.", "train.")
SHARED = ("model.network", "train.seed", "train.val_share")


def compare(
    params: Params,
    *,
    networks: Sequence[str],
    seeds: Sequence[int],
    features: Sequence[Path],
    train: Sequence[Path],
    val: Path | None,
    test: Path | None = None,
    out: Path,
) -> dict[str, Any]:
    """Each of `networks` is `NAME[,section.key=value...]`. Finished and half-done runs come from the cache."""
    entries = {entry: {seed: _settings(params, entry, seed) for seed in seeds} for entry in networks}
    _check([own[seeds[0]] for own in entries.values()], Store(features[0]), test)
    rows = []
    for entry, settings in entries.items():
        runs = []
        for seed, own in settings.items():
            say(f"{entry}, seed {seed}:")
            folder = out / "models" / f"{_folder_name(entry)}-seed{seed}"
            trained = train_model(own, features=features, train=train, val=val, out=folder, replace=True)
            scores = run_evaluation(own, folder, features[0], test).scores
            runs.append(trained | {"seed": seed, "validation_accuracy": trained["accuracy"]} | scores)
        rows.append(_summary(entry, runs))

    result = {"scored_on": str(test) if test else "the validation questions", "seeds": list(dict.fromkeys(seeds))}
    write_json(
        out / "results.json", result | {"networks": rows, "settings": params.model_dump(include={"model", "train"})}
    )
    with writing(out / "results.md") as temporary:
        temporary.write_text(_table(rows, result), "utf-8")
    _plot(rows, f"Accuracy on {test.name if test else 'the validation questions'}", out / "results.png")
    brief = [{key: value for key, value in row.items() if key != "runs"} for row in rows]
    files = {"table": "results.md", "details": "results.json", "plot": "results.png"}
    return result | {"networks": brief} | {key: str(out / name) for key, name in files.items()}


def _settings(params: Params, entry: str, seed: int) -> Params:
    name, *changes = re.split(r",(?![^\[]*\])", entry)  # not at the commas of a [list]
    values = params.model_dump()
    values["model"]["network"], values["train"]["seed"] = name, seed
    for change in changes:
        key, equals, text = change.strip().partition("=")
        *sections, last = key.split(".")
        try:
            if not equals or not key.startswith(SECTIONS) or key in SHARED:
                raise ValueError
            reduce(getitem, sections, values)[last] = json.loads(text) if text.startswith("[") else text
        except (KeyError, TypeError, ValueError):
            raise UserError(
                f"In {entry}: {change!r} is not of the form model.key=value or train.key=value. The features, seeds, "
                "validation questions and metric are the same for all: give those with --set and --seed."
            ) from None
    return build_settings(Params, values, entry)


def _check(entries: list[Params], store: Store, test: Path | None) -> None:
    """What would otherwise fail only after hours of training."""
    if join(entries[0].run.device).count > 1:
        raise UserError("compare runs as one process. Start one for each GPU with its own networks, not torchrun.")
    for own in entries:
        if own.train.start_from and any(each.train == own.train and each.model != own.model for each in entries):
            raise UserError(
                "train.start_from fixes the network, so these entries would be the same. Give each its own, as in "
                "ramen,train.start_from=FOLDER."
            )
        for stage in network_class(own.model.network).stages(own.model, store.stages):
            if stage not in store.stages:
                raise UserError(f"{store.path} has no `{stage}` stage, which {own.model.network} needs. Extract it.")
    if test and not any(question.answers for question in answerable(read_questions(test), store)):
        raise UserError(f"No question in {test} has an answer, so it cannot be scored. Leave --test out.")


def _folder_name(entry: str) -> str:
    name, _, changes = entry.partition(",")
    return f"{name}-{fingerprint(changes)[:8]}" if changes else name


def _summary(entry: str, runs: list[dict[str, Any]]) -> dict[str, Any]:
    accuracies = [run["accuracy"] for run in runs]
    kinds = runs[0].get("by_type", {})
    # TDIUC is compared by its means per type.
    others = [key for key in runs[0] if key.endswith("_mpt")]
    return {
        "network": entry,
        "accuracy": statistics.fmean(accuracies),
        "spread": statistics.stdev(accuracies) if len(runs) > 1 else None,
        "parameters": runs[0]["parameters"],
        "seconds": statistics.fmean(run["seconds"] for run in runs),
        **{key: statistics.fmean(run[key] for run in runs) for key in ["validation_accuracy", "anls", *others]},
        "by_type": {kind: statistics.fmean(run["by_type"][kind] for run in runs) for kind in kinds},
        "runs": runs,
    }


def _table(rows: list[dict[str, Any]], about: dict[str, Any]) -> str:
    details = [row["by_type"] | {key: row[key] for key in row if key.endswith("_mpt")} for row in rows]
    lines = [["Network", "Accuracy", "Spread", "Parameters", "Training, s", *details[0]]]
    lines.append(["---"] + ["---:"] * (len(lines[0]) - 1))
    for row, detail in zip(rows, details, strict=True):
        spread = "" if row["spread"] is None else f"{row['spread']:.3f}"
        lines.append([f"`{row['network']}`", f"{row['accuracy']:.3f}", spread, f"{row['parameters']:,}"])
        lines[-1] += [f"{row['seconds']:.0f}", *(f"{value:.3f}" for value in detail.values())]
    table = "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)
    seeds = ", ".join(map(str, about["seeds"]))
    return (
        f"{table}\nScored on {about['scored_on']}. Means over seeds {seeds}; the spread is their standard deviation.\n"
    )


def _plot(rows: list[dict[str, Any]], label: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1 + 0.45 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        axes.barh(place, row["accuracy"], color="#9ecae1")
        axes.plot([run["accuracy"] for run in row["runs"]], [place] * len(row["runs"]), "k.")
    axes.set_yticks(range(len(rows)), [row["network"].replace(",", ",\n", 1) for row in rows], parse_math=False)
    axes.set_xlabel(f"{label} (bars: means; dots: seeds)", parse_math=False)
    axes.invert_yaxis()
    with writing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=150)
