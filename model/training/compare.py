"""`compare`: trains several networks on the same features and seeds, and tabulates their scores."""

import json
import re
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from m4c.model.data.examples import match_images
from m4c.model.data.training import validation_questions
from m4c.model.networks import network_class
from m4c.model.params import Params
from m4c.model.saved.folder import check_features, check_stages
from m4c.model.saved.load import load_model
from m4c.model.scoring.evaluate import score_model
from m4c.model.training.fine_tuning import starting_model
from m4c.model.training.processes import join
from m4c.model.training.train import train as train_model
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.base.outputs import check_folder, claimed, is_ours, output_folder
from m4c.pipeline.base.settings import changed
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.reader import Store

# What an entry may change. The features are given, and all entries must be scored on the same questions in one way.
SECTIONS = ("model.", "train.")
SHARED = ("model.network", "train.seed", "train.val_share")
FILES = {"table": "results.md", "details": "results.json", "plot": "results.png"}


@dataclass(frozen=True)
class Entry:
    text: str  # NAME[,section.key=value...]
    params: Params
    given: list[str]  # the keys of the settings that were named on the command line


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
    given: Collection[str] = (),
) -> dict[str, Any]:
    """Each of `networks` is `NAME[,section.key=value...]`. Finished and half-done runs come from the cache."""
    if join(params.run.device).count > 1:
        raise UserError("compare runs as one process. Start one for each GPU with its own networks, not torchrun.")
    entries = [_entry(params, text, given) for text in dict.fromkeys(networks)]
    if min(seeds) < 0:
        raise UserError(f"--seed {min(seeds)} is negative. Give seeds from 0 up.")
    seeds = list(dict.fromkeys(seeds))
    store, reads = Store(features[0]), [*features, *train, val, test]
    for entry in entries:
        _check(entry, store)
    tested = match_images(read_questions(test), store) if test else []
    if test and not any(question.answers for question in tested):
        raise UserError(f"No question in {test} has an answer, so it cannot be scored. Leave --test out.")

    def run(entry: Entry, seed: int) -> dict[str, Any]:
        say(f"{entry.text}, seed {seed}:")
        own, folder = changed(entry.params, [f"train.seed={seed}"]), out / "models" / _folder_name(entry, seed)
        trained = train_model(own, features=features, train=train, val=val, out=folder, replace=True, given=entry.given)
        saved = load_model(folder, own)
        asked = tested or validation_questions(saved.training["validation"], store)
        scores = score_model(own, saved, store, asked).scores
        return trained | {"seed": seed, "validation_accuracy": trained.get("accuracy")} | scores

    result = {"scored_on": str(test) if test else "the validation questions", "seeds": seeds}
    with claimed(out):
        check_folder(out, FILES.values(), reads, _earlier_results(out), kind="comparison")
        rows = []
        for entry in entries:
            trainable = network_class(entry.params.model.network).trainable  # if not, no seed makes a difference
            rows.append(_summary(entry.text, [run(entry, seed) for seed in (seeds if trainable else seeds[:1])]))
        with output_folder(out, reads, _earlier_results(out), kind="comparison") as draft:
            details = result | {"networks": rows, "settings": params.model_dump(include={"model", "train"})}
            (draft / FILES["details"]).write_text(json.dumps(details, indent=2) + "\n")
            (draft / FILES["table"]).write_text(_table(rows, result), "utf-8")
            _plot(rows, f"Accuracy on {test.name if test else 'the validation questions'}", draft / FILES["plot"])
    brief = [{key: value for key, value in row.items() if key != "runs"} for row in rows]
    return result | {"networks": brief} | {key: str(out / name) for key, name in FILES.items()}


def _entry(params: Params, text: str, given: Collection[str]) -> Entry:
    name, *changes = map(str.strip, re.split(r",(?![^\[]*\])", text))  # not at the commas of a [list]
    keys = [change.partition("=")[0].strip() for change in changes]
    for key, change in zip(keys, changes, strict=True):
        if "=" not in change or not key.startswith(SECTIONS) or key in SHARED:
            raise UserError(
                f"In {text}: {change!r} is not of the form model.key=value or train.key=value. The features, seeds, "
                "validation questions and metric are the same for all: give those with --set and --seed."
            )
    own = changed(params, [f"model.network={name}", *changes], text).completed()
    return Entry(text, own, [*given, "model.network", *keys])


def _check(entry: Entry, store: Store) -> None:
    """What would otherwise fail only after hours of training."""
    own = entry.params
    if earlier := starting_model(own, entry.given):
        check_features(earlier.recipes, store, f"the model {own.train.start_from or own.model.network}")
    else:
        check_stages(network_class(own.model.network).stages(own.model, store.stages), store, own.model.network)


def _earlier_results(out: Path) -> list[str]:
    """Results without a receipt are known by the keys of their details."""
    try:
        keys = set(json.loads((out / FILES["details"]).read_bytes()))
    except (OSError, ValueError, TypeError):
        return []
    known = keys == {"scored_on", "seeds", "networks", "settings"} and not is_ours(out, FILES["details"], "comparison")
    return list(FILES.values()) if known else []


def _folder_name(entry: Entry, seed: int) -> str:
    name, changes = entry.params.model.network.replace(":", "."), entry.text.partition(",")[2]
    return f"{name}-{fingerprint(changes)[:8]}-seed{seed}" if changes else f"{name}-seed{seed}"


def _summary(entry: str, runs: list[dict[str, Any]]) -> dict[str, Any]:
    accuracies = [run["accuracy"] for run in runs]
    kinds = runs[0].get("by_type", {})
    # TDIUC is compared by its means per type.
    others = [key for key in runs[0] if key.endswith("_mpt")]
    validated = [run["validation_accuracy"] for run in runs if run["validation_accuracy"] is not None]
    return {
        "network": entry,
        "accuracy": statistics.fmean(accuracies),
        "spread": statistics.stdev(accuracies) if len(runs) > 1 else None,
        "parameters": runs[0].get("parameters"),
        "seconds": statistics.fmean(run["seconds"] for run in runs),
        "validation_accuracy": statistics.fmean(validated) if validated else None,
        **{key: statistics.fmean(run[key] for run in runs) for key in ["anls", *others]},
        "by_type": {kind: statistics.fmean(run["by_type"][kind] for run in runs) for kind in kinds},
        "runs": runs,
    }


def _table(rows: list[dict[str, Any]], about: dict[str, Any]) -> str:
    details = [row["by_type"] | {key: row[key] for key in row if key.endswith("_mpt")} for row in rows]
    lines = [["Network", "Accuracy", "Spread", "Parameters", "Training, s", *details[0]]]
    lines.append(["---"] + ["---:"] * (len(lines[0]) - 1))
    for row, detail in zip(rows, details, strict=True):
        spread = "" if row["spread"] is None else f"{row['spread']:.3f}"
        parameters = "not trained" if row["parameters"] is None else f"{row['parameters']:,}"
        lines.append([f"`{row['network']}`", f"{row['accuracy']:.3f}", spread, parameters])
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
    figure.savefig(path, dpi=150)
