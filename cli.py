"""The `m4c` command: each command parses, calls one function and prints. Heavy imports happen inside commands."""

import errno
import functools
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from m4c.pipeline.base.errors import UserError, say

if TYPE_CHECKING:
    from m4c.model.params import Params

# DVC owns `features` and `trained`. Commands run by hand write below `runs`.
DVC_STORE, DVC_MODEL = Path("features"), Path("trained")
OWN_STORE, OWN_MODEL = Path("runs/features"), Path("runs/model")

PATH = click.Path(path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
REMEDIES = {
    errno.ENOSPC: "Free some space, or move the cache with M4C_CACHE, and run it again: finished work is kept.",
    errno.EDQUOT: "Free some space, or move the cache with M4C_CACHE, and run it again: finished work is kept.",
    errno.EACCES: "Choose a place that you may use, or change its permissions.",
    errno.EROFS: "Choose a place that can be written.",
    errno.ENOENT: "Check the path.",
}


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
def main() -> None:
    """Answer questions about the text in photos."""


def command(group: click.Group = main, name: str | None = None, preset: str | None = None) -> Callable[..., Any]:
    """Adds the options that every command takes, passes it the settings, and prints its result or its error."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        @group.command(name)
        @click.option("--preset", default=preset, help="A preset's name or YAML file, read instead of params.yaml.")
        @click.option("--set", "changes", multiple=True, metavar="SECTION.KEY=VALUE", help="Change one setting.")
        @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
        @functools.wraps(function)
        def run(preset: str | None, changes: tuple[str, ...], as_json: bool, **options: Any) -> None:
            from m4c.model.params import Params
            from m4c.pipeline.base.settings import load_settings

            try:
                params, source = load_settings(Params, preset, changes)
                if function.__name__ in ("extract", "train", "compare"):
                    say(f"Settings: {source}.")
                result = function(params, **options)
            except UserError as error:
                raise click.ClickException(str(error)) from None
            except BrokenPipeError:
                raise  # click ends quietly
            except OSError as error:
                raise click.ClickException(f"{error}. {REMEDIES.get(error.errno or 0, '')}") from None
            if result is not None and os.environ.get("RANK", "0") == "0":  # under torchrun, one process prints
                click.echo(json.dumps(result, ensure_ascii=False) if as_json else as_text(result))

        return run

    return decorate


def as_text(value: Any, indent: str = "") -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "\n".join(f"{indent}- {as_text(item, indent + '  ').lstrip()}" for item in value)
    if not isinstance(value, dict) or not value:
        text = str(round(value, 6) if isinstance(value, float) else value)
        return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)  # no terminal codes from a photo
    lines = []
    for key, item in value.items():
        text = as_text(item, indent + "  ")
        lines.append(f"{indent}{key}:\n{text}" if text.startswith(indent + "  ") else f"{indent}{key}: {text}")
    return "\n".join(lines)


def own_or_dvc(own: Path, dvc: Path) -> Path:
    """What was made by hand, unless only `dvc repro` has made one."""
    if own.exists() or not dvc.exists():
        return own
    say(f"There is no {own}, so {dvc} is used.")
    return dvc


model_option = click.option(
    "--model",
    callback=lambda context, option, given: given or str(own_or_dvc(OWN_MODEL, DVC_MODEL)),
    help=f"A saved model's folder or Hugging Face id.  [default: {OWN_MODEL}, else {DVC_MODEL}]",
)


def required(value: Any, option: str, setting: str) -> Any:
    if not value:
        raise UserError(f"Give {option}, or set {setting} in params.yaml. `m4c init DIR` makes a demo project.")
    return value


@command(preset="demo")
@click.argument("folder", type=PATH)
def init(params: "Params", folder: Path) -> Any:
    """Make FOLDER a project that is ready for `dvc repro`."""
    from m4c.pipeline.base.settings import to_yaml
    from m4c.pipeline.project.init import init

    return init(folder, to_yaml(params), params)


@main.command(hidden=True)
def stamp_inputs() -> None:
    """The first stage of dvc.yaml."""
    from m4c.pipeline.project.stamps import write_stamps

    write_stamps()


@command()
def prepare(params: "Params") -> Any:
    """Draw the demo, or download and convert a data set."""
    from m4c.pipeline.datasets.prepare import prepare

    return prepare(params.data)


@command()
@click.option("--images", type=FOLDER, help="A folder of photos.")
@click.option("--ocr-from", type=FILE, multiple=True, help="Words to import instead of running OCR.")
@click.option("--rotations", type=FILE, help="A JSON object: image name to degrees counter-clockwise.")
@click.option("--out", type=PATH, default=OWN_STORE, show_default=True, help="The store.")
@click.option("--replace", is_flag=True, help="Let other images take the place of those in the store.")
@click.option("--only", type=click.Choice(["ocr", "regions", "words"]), help="Run one stage.")
@click.option("--workers", type=click.IntRange(1), help="Worker processes.")
@click.option("--scheduler", metavar="ADDRESS", help="A dask scheduler.")
def extract(
    params: "Params",
    images: Path | None,
    ocr_from: list[Path],
    rotations: Path | None,
    workers: int | None,
    scheduler: str | None,
    **options: Any,
) -> Any:
    """Turn images into words and features."""
    from m4c.pipeline.extraction.extract import extract

    if not (images or ocr_from):
        inputs = params.data.inputs()
        images, ocr_from, rotations = inputs.images, inputs.ocr_from, rotations or inputs.rotations
        required(images or ocr_from, "--images or --ocr-from", "data.images")
    where = {"workers": workers or params.run.workers, "scheduler": scheduler or params.run.scheduler}
    params = params.model_copy(update={"run": params.run.model_copy(update=where)})
    result = extract(params, images=images, ocr_from=ocr_from, rotations=rotations, **options)
    if not options["only"]:
        store = "" if options["out"] == OWN_STORE else f" --features {options['out']}"
        say(f"Stored in {options['out']}. Next: m4c train{store} --train QUESTIONS")
    return result


@command()
@click.argument("store", type=PATH)
@click.option("--verify", is_flag=True, help="Check every shard.")
def inspect(params: "Params", store: Path, verify: bool) -> Any:
    """Show a store's counts, sizes, settings and failures."""
    from m4c.pipeline.store.show import inspect_store

    return inspect_store(store, verify)


@command()
@click.argument("store", type=PATH)
def export(params: "Params", store: Path) -> None:
    """Print a store's words and objects as JSON Lines."""
    from m4c.pipeline.store.show import export_store

    for row in export_store(store):
        sys.stdout.write(json.dumps(row, ensure_ascii=False) + "\n")


def training_options(function: Callable[..., Any]) -> Callable[..., Any]:
    function = click.option("--val", type=FILE, help="Validation questions; else a slice of the images.")(function)
    function = click.option("--train", type=FILE, multiple=True, help="Training questions.")(function)
    return click.option("--features", type=PATH, multiple=True, help="A store, or one for each --train.")(function)


def training_inputs(params: "Params", features: list[Path], train: list[Path], val: Path | None) -> dict[str, Any]:
    if features or train or val:
        if not train:
            raise UserError("Give the training questions with --train.")
        return {"features": features or [own_or_dvc(OWN_STORE, DVC_STORE)], "train": train, "val": val}
    inputs = params.data.inputs()
    return {"features": [DVC_STORE], "train": required(inputs.train, "--train", "data.train"), "val": inputs.val}


@command()
@training_options
@click.option("--out", type=PATH, default=OWN_MODEL, show_default=True, help="The saved model's folder.")
@click.option("--logs", type=PATH, help="DVCLive's folder.  [default: beside the model]")
@click.option("--replace", is_flag=True, help="Let this model take the place of another in --out.")
def train(params: "Params", out: Path, logs: Path | None, replace: bool, **inputs: Any) -> Any:
    """Train a model, or resume its training."""
    from m4c.model.training.train import train

    logs = logs or out.resolve().with_name(f"{out.resolve().name}-dvclive")
    return train(params, **training_inputs(params, **inputs), out=out, logs=logs, replace=replace)


def evaluation_inputs(params: "Params", model: str | None, features: Path | None, questions: Path | None) -> Any:
    if model or features or questions:
        model = model or str(own_or_dvc(OWN_MODEL, DVC_MODEL))
        store = DVC_STORE if Path(model) == DVC_MODEL and DVC_STORE.exists() else OWN_STORE
        return model, features or store, questions
    if not DVC_MODEL.exists() and OWN_MODEL.exists():
        return OWN_MODEL, OWN_STORE, None
    return DVC_MODEL, DVC_STORE, params.data.inputs().val


@command()
@click.option("--model", help="A saved model's folder or Hugging Face id.")
@click.option("--features", type=PATH, help="The store.")
@click.option("--questions", type=FILE, help="The questions.  [default: the slice that validated the model]")
@click.option("--predictions", type=PATH, default="runs/predictions.json", show_default=True, help="File to write.")
@click.option("--metrics", type=PATH, help="Write the result to this JSON file too.")
def evaluate(params: "Params", predictions: Path, metrics: Path | None, **inputs: Any) -> Any:
    """Answer questions from a store, score the answers, and write a leaderboard file."""
    from m4c.model.scoring.evaluate import evaluate

    return evaluate(params, *evaluation_inputs(params, **inputs), predictions=predictions, metrics=metrics)


@command()
@click.option("--questions", type=FILE, required=True)
@click.option("--predictions", type=FILE, required=True)
def score(params: "Params", questions: Path, predictions: Path) -> Any:
    """Score anyone's predictions."""
    from m4c.model.scoring.metrics import score
    from m4c.pipeline.formats.predictions import read_predictions
    from m4c.pipeline.formats.questions import read_questions

    asked = read_questions(questions)
    return score(asked, read_predictions(predictions, asked), params.evaluate.metric)


@command()
@model_option
@click.option("--draw", type=PATH, help="Save the picture with the copied words marked.")
@click.argument("image", type=FILE)
@click.argument("questions", nargs=-1, required=True)
def ask(params: "Params", model: str, image: Path, questions: list[str], draw: Path | None) -> Any:
    """Answer QUESTIONS about one IMAGE."""
    from m4c.model.answering.ask import ask

    return ask(params, model, image, questions, draw)


@command()
@model_option
@click.option("--images", type=FOLDER, required=True)
@click.option("--questions", type=FILE, required=True)
@click.option("--out", type=PATH, required=True, help="A .csv or .jsonl file.")
def predict(params: "Params", **options: Any) -> Any:
    """Answer a file of questions about a folder of photos."""
    from m4c.model.answering.predict import predict

    return predict(params, **options)


@command()
@click.option("--model", help="A saved model's folder or Hugging Face id. Leave it out to show a store alone.")
@click.option("--features", type=PATH, help="The store.")
@click.option("--questions", type=FILE, help="The questions.  [default: the slice that validated the model]")
@click.option("--images", type=FOLDER, help="The photos, for the gallery.")
@click.option("--out", type=PATH, default="runs/report.html", show_default=True)
def report(params: "Params", images: Path | None, out: Path, **inputs: Any) -> Any:
    """Write one HTML page about an evaluation, or about a store."""
    from m4c.model.apps.report import report_evaluation, report_store

    if inputs["features"] and not (inputs["model"] or inputs["questions"]):
        return report_store(inputs["features"], images=images, out=out)
    model, store, questions = evaluation_inputs(params, **inputs)
    images = images or (params.data.inputs().images if store == DVC_STORE else None)
    return report_evaluation(params, model, store, questions, images=images, out=out)


@command()
@model_option
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65535), default=7860, show_default=True)
def serve(params: "Params", **options: Any) -> None:
    """Serve a page on which to ask about a photo."""
    from m4c.model.apps.serve.server import serve

    serve(params, **options)


@command()
@click.argument("networks", nargs=-1, required=True)
@training_options
@click.option("--test", type=FILE, help="Questions to score on, after choosing on the validation questions.")
@click.option("--seed", "seeds", type=int, multiple=True, default=[0, 1, 2], show_default=True)
@click.option("--out", type=PATH, default="runs/compare", show_default=True)
def compare(
    params: "Params", networks: list[str], seeds: list[int], test: Path | None, out: Path, **inputs: Any
) -> Any:
    """Train NETWORKS on the same features and seeds, and tabulate them. Each is NAME[,section.key=value...]."""
    from m4c.model.training.compare import compare

    return compare(params, networks=networks, seeds=seeds, **training_inputs(params, **inputs), test=test, out=out)


@command()
@click.option("--images", type=FOLDER, required=True)
@click.option("--annotations", type=FILE, required=True, help="CLEVR's scenes, or a COCO-format file.")
@click.option("--out", type=PATH, default="runs/detector.safetensors", show_default=True)
def train_detector(params: "Params", **options: Any) -> Any:
    """Fine-tune a small Faster R-CNN for `regions.file`."""
    from m4c.pipeline.stages.regions.train import train_detector

    return train_detector(**options, settings=params.train_detector, device=params.run.device)


@main.group("import")
def import_() -> None:
    """Convert other programs' features, questions and models."""


@command(import_, preset="paper")
@click.option("--imdb", type=FILE, multiple=True, help="An imdb .npy file.")
@click.option("--objects", type=PATH, help="The objects' LMDB, or folder of .npy files.")
@click.option("--ocr", type=PATH, help="The OCR words' LMDB, or folder of .npy files.")
@click.option("--fc7", type=FOLDER, help="The folder of fc7_w.pkl and fc7_b.pkl.")
@click.option("--checkpoint", type=PATH, help="An M4C checkpoint, or the folder that holds it.")
@click.option("--vocabulary", type=FILE, help="The checkpoint's answer vocabulary.")
@click.option("--out", type=PATH, default="runs/mmf", show_default=True)
def mmf(params: "Params", **options: Any) -> Any:
    """MMF's files, into a store, questions and a saved model."""
    from m4c.model.saved.import_mmf import import_mmf

    return import_mmf(params, **options)


@command(import_)
@click.argument("files", type=FILE, nargs=-1, required=True)
@click.option("--questions", type=FILE, multiple=True, help="Keep the images asked about here, under their names.")
@click.option("--names", "name_format", default="", help="Or name them all, as in 'COCO_val2014_{id:012d}.jpg'.")
@click.option("--out", type=PATH, default=OWN_STORE, show_default=True)
def tsv(params: "Params", **options: Any) -> Any:
    """Bottom-up-attention features, into a store."""
    from m4c.pipeline.importers.bottom_up import import_tsv

    return import_tsv(**options)


@command(import_)
@click.argument("file", type=FILE)
@click.option("--questions", type=FILE, multiple=True, help="Keep the images asked about here, under their names.")
@click.option("--names", "name_format", default="", help="Or name them all, as in 'COCO_val2014_{id:012d}.jpg'.")
@click.option("--ids", type=FILE, help="The ids map.  [default: the one beside FILE]")
@click.option("--out", type=PATH, default=OWN_STORE, show_default=True)
def hdf5(params: "Params", **options: Any) -> Any:
    """RAMEN's features, into a store."""
    from m4c.pipeline.importers.bottom_up import import_hdf5

    return import_hdf5(**options)


@main.group()
def cache() -> None:
    """List or prune the cache."""


@command(cache, "list")
def list_(params: "Params") -> Any:
    """Show what the cache holds."""
    from m4c.pipeline.cache.prune import list_cache

    return list_cache()


@command(cache)
@click.option("--days", type=click.FloatRange(0), default=30, show_default=True, help="Keep what was used since.")
@click.option("--preview", is_flag=True, help="Only show what would go.")
def prune(params: "Params", days: float, preview: bool) -> Any:
    """Delete what has not been used lately. Stores and running jobs are not harmed."""
    from m4c.pipeline.cache.prune import prune_cache

    return prune_cache(days=days, preview=preview)


if __name__ == "__main__":
    main()
