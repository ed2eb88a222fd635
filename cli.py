"""The `m4c` command: each command parses, calls one function and prints. Heavy imports happen inside commands."""

import errno
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from m4c.pipeline.base.errors import UserError, next_step, printable, say
from m4c.pipeline.project.paths import DVC_MODEL, OWN_MODEL, OWN_STORE, model_to_ask

if TYPE_CHECKING:
    from m4c.model.params import Params

PATH = click.Path(path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
MODEL_HELP = f"ready, or a saved model's folder or Hugging Face id.  [default: {OWN_MODEL}, else {DVC_MODEL}"

REMEDIES = {
    errno.ENOSPC: "Free some space, or move the cache with M4C_CACHE, and run it again: finished work is kept.",
    errno.EDQUOT: "Free some space, or move the cache with M4C_CACHE, and run it again: finished work is kept.",
    errno.EACCES: "Choose a place that you may use, or change its permissions.",
    errno.EROFS: "Choose a place that can be written.",
    errno.ENOENT: "Check the path.",
}


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
def main() -> None:
    """Answer questions about the text in photos and documents."""
    from m4c.pipeline.base.process import tune_process

    tune_process()


@contextmanager
def plain_errors() -> Iterator[None]:
    """A user's mistake gives one message, and no traceback."""
    try:
        yield
    except UserError as error:
        raise click.ClickException(str(error)) from None
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        raise click.ClickException(printable(f"{error}. {REMEDIES.get(error.errno or 0, '')}")) from None


def command(
    group: click.Group = main, name: str | None = None, preset: str | None = None, hidden: bool = False
) -> Callable[..., Any]:
    """Adds the options that every command takes, passes it the settings, and prints its result or its error."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        @group.command(name, hidden=hidden)
        @click.option("--preset", default=preset, help="A preset's name or YAML file, read instead of params.yaml.")
        @click.option("--set", "changes", multiple=True, metavar="SECTION.KEY=VALUE", help="Change one setting.")
        @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
        @functools.wraps(function)
        def run(preset: str | None, changes: tuple[str, ...], as_json: bool, **options: Any) -> None:
            from m4c.model.params import Params
            from m4c.pipeline.base.settings import load_settings

            with plain_errors():
                if parts := options.pop("parts", None):
                    changes += (f"run.parts={json.dumps(parts)}",)
                params, source = load_settings(Params, preset, changes)
                if function.__name__ in ("extract", "train", "compare"):
                    say(f"Settings: {source}.")
                result = function(params, **options)
            if result is not None and os.environ.get("RANK", "0") == "0":  # under torchrun, one process prints
                click.echo(json.dumps(result, ensure_ascii=False) if as_json else as_text(result))

        return run

    return decorate


def given_settings() -> list[str]:
    """The keys that `--set` named."""
    return [change.partition("=")[0].strip() for change in click.get_current_context().params["changes"]]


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


model_option = click.option(
    "--model",
    callback=lambda context, option, given: model_to_ask(given),
    help=f"{MODEL_HELP}, else ready]",
)
part_option = click.option(
    "--part", "parts", multiple=True, metavar="MODULE:CLASS", help="A class of your own that the model may import."
)


@command(preset="demo")
@click.argument("folder", type=PATH)
def init(params: "Params", folder: Path) -> Any:
    """Make FOLDER a project that is ready for `dvc repro`."""
    from m4c.pipeline.base.settings import changed, to_yaml
    from m4c.pipeline.project.demo import without_demo_sizes
    from m4c.pipeline.project.init import init

    if params.data.name == "demo" and params.data.train:
        params = changed(without_demo_sizes(params, given_settings()), ["data.name="])
    with chdir(folder if folder.is_dir() else "."):  # where the user's own parts are
        params_yaml = to_yaml(params.completed())
    return init(folder, params_yaml, params)


@command(hidden=True)
def stamp_inputs(params: "Params") -> None:
    """The first stage of dvc.yaml."""
    from m4c.pipeline.project.stamps import write_stamps

    write_stamps(params)


@command()
def prepare(params: "Params") -> Any:
    """Draw the demo, or download and convert a data set."""
    from m4c.pipeline.datasets.prepare import prepare

    return prepare(params.data)


@command()
@click.option("--images", type=FOLDER, help="A folder of photos and documents.")
@click.option("--ocr-from", type=FILE, multiple=True, help="Words to import instead of running OCR.")
@click.option("--rotations", type=FILE, help="A JSON object: image name to degrees counter-clockwise.")
@click.option("--out", type=PATH, default=OWN_STORE, show_default=True, help="The store.")
@click.option("--replace", is_flag=True, help="Let other images take the place of those in the store.")
@click.option("--only", type=click.Choice(["ocr", "regions", "words", "tiles"]), help="Run one stage.")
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
        if not (images or ocr_from):
            raise UserError("Give --images or --ocr-from, or set data.images in params.yaml.")
    where = {"workers": workers or params.run.workers, "scheduler": scheduler or params.run.scheduler}
    params = params.for_extraction().model_copy(update={"run": params.run.model_copy(update=where)})
    result = extract(params, images=images, ocr_from=ocr_from, rotations=rotations, **options)
    if not options["only"]:
        store = [] if options["out"] == OWN_STORE else ["--features", options["out"]]
        say(f"Stored in {options['out']}. {next_step('train', *store, '--train', 'QUESTIONS')}")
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
    function = click.option("--features", type=PATH, multiple=True, help="A store, or one for each --train.")(function)
    return part_option(function)


def for_training(params: "Params", **named: Any) -> tuple["Params", dict[str, Any]]:
    """The settings, and the inputs with the keys that `--set` named."""
    from m4c.model.inputs import training_inputs, training_settings

    inputs, given = training_inputs(params, **named), given_settings()
    preset = click.get_current_context().params["preset"]
    return training_settings(params, inputs["train"], preset, given), inputs | {"given": given}


@command()
@training_options
@click.option("--out", type=PATH, default=OWN_MODEL, show_default=True, help="The saved model's folder.")
@click.option("--logs", type=PATH, help="The folder for the curves.  [default: beside the model]")
@click.option("--replace", is_flag=True, help="Let this model take the place of another in --out.")
def train(params: "Params", out: Path, logs: Path | None, replace: bool, **inputs: Any) -> Any:
    """Train a model, or resume its training."""
    from m4c.model.training.train import train

    logs = logs or out.resolve().with_name(f"{out.resolve().name}-dvclive")
    params, inputs = for_training(params, **inputs)
    return train(params, **inputs, out=out, logs=logs, replace=replace)


@command()
@click.option("--model", help=f"{MODEL_HELP}]")
@part_option
@click.option("--features", type=PATH, help="The store.")
@click.option("--questions", type=FILE, help="The questions.  [default: the slice that validated the model]")
@click.option("--predictions", type=PATH, default="runs/predictions.json", show_default=True, help="File to write.")
@click.option("--metrics", type=PATH, help="Write the result to this JSON file too.")
def evaluate(params: "Params", predictions: Path, metrics: Path | None, **inputs: Any) -> Any:
    """Answer questions from a store, score the answers, and write a leaderboard file."""
    from m4c.model.inputs import evaluation_inputs
    from m4c.model.scoring.evaluate import evaluate

    return evaluate(params, *evaluation_inputs(params, **inputs), predictions=predictions, metrics=metrics)


@command()
@click.option("--questions", type=FILE, required=True)
@click.option("--predictions", type=FILE, required=True)
def score(params: "Params", questions: Path, predictions: Path) -> Any:
    """Score anyone's predictions."""
    from m4c.model.scoring.score_files import score_files

    return score_files(questions, predictions, params.evaluate.metric)


@command()
@model_option
@part_option
@click.option("--draw", type=PATH, help="Save the picture with the copied words marked.")
@click.argument("image", type=FILE)
@click.argument("questions", nargs=-1, required=True)
def ask(params: "Params", model: str, image: Path, questions: list[str], draw: Path | None) -> Any:
    """Answer QUESTIONS about one IMAGE, which may be a PDF."""
    from m4c.model.answering.ask import ask

    return ask(params, model, image, questions, draw)


@command()
@model_option
@part_option
@click.option("--images", type=FOLDER, required=True)
@click.option("--questions", type=FILE, help="A file of questions.  [default: the model's fields, of every image]")
@click.option("--ask", multiple=True, metavar="QUESTION", help="Or ask this of every image.")
@click.option("--min-confidence", type=click.FloatRange(0, 1), default=0.0, help="Mark answers below it as doubtful.")
@click.option("--out", type=PATH, required=True, help="A .csv, .xlsx or .jsonl file.")
def predict(params: "Params", **options: Any) -> Any:
    """Answer questions about a folder of photos and documents."""
    from m4c.model.answering.predict import predict

    return predict(params, **options)


@command()
@click.option("--model", help="As for evaluate. Give --features alone to show a store.")
@part_option
@click.option("--features", type=PATH, help="The store.")
@click.option("--questions", type=FILE, help="The questions.  [default: the slice that validated the model]")
@click.option("--predictions", type=FILE, help="A file from predict, to check and correct. It needs --images.")
@click.option("--images", type=FOLDER, help="The photos, for the gallery.")
@click.option("--out", type=PATH, default="runs/report.html", show_default=True)
def report(params: "Params", predictions: Path | None, images: Path | None, out: Path, **inputs: Any) -> Any:
    """Write one HTML page about an evaluation or a store, or on which to review predict's answers."""
    from m4c.model.apps.report import report_evaluation, report_store
    from m4c.model.inputs import evaluation_inputs, report_images

    if predictions:
        from m4c.model.apps.report.review import report_review

        if not images or any(inputs.values()):
            raise UserError("--predictions needs --images, and takes no --model, --features or --questions.")
        return report_review(params, predictions, images=images, out=out)
    if inputs["features"] and not (inputs["model"] or inputs["questions"]):
        return report_store(inputs["features"], images=images, out=out)
    model, store, questions = evaluation_inputs(params, **inputs)
    images = images or report_images(params, store)
    return report_evaluation(params, model, store, questions, images=images, out=out)


@command()
@model_option
@part_option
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

    params, inputs = for_training(params, **inputs)
    return compare(params, networks=networks, seeds=seeds, **inputs, test=test, out=out)


@command()
@click.option("--images", type=FOLDER, required=True)
@click.option("--annotations", type=FILE, required=True, help="CLEVR's scenes, or a COCO-format file.")
@click.option("--out", type=PATH, default="runs/detector.safetensors", show_default=True)
@click.option("--replace", is_flag=True, help="Let this detector take the place of another in --out.")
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
