"""python -m benchmarks NAME [--data DIR] [--json]"""

import json
import os
import pkgutil
import tempfile
from pathlib import Path

import click

from benchmarks.timing import Options
from m4c.pipeline.base.process import tune_process

BENCHMARKS = {
    "train": "m4c_speed:train",
    "train-fp32": "m4c_speed:train_fp32",
    "train-bf16": "m4c_speed:train_bf16",
    "train-paper": "m4c_speed:train_paper",
    "decode-compiled": "m4c_speed:decode_compiled",
    "decode": "m4c_speed:decode",
    "decode-fp32": "m4c_speed:decode_fp32",
    "ask": "m4c_speed:ask",
    "loader": "m4c_speed:loader",
    "matmul": "m4c_speed:matmul",
    "ask-ready": "ready_speed:run",
    "ready-accuracy": "ready_accuracy:run",
    "ready-fit": "ready_fit:run",
    "ready-teach": "ready_teach:run",
    **{f"documents-{name}": f"documents:{name}" for name in ("sroie", "wildreceipt", "funsd")},
    "layoutlm": "layoutlm:run",
    "ocr": "ocr:against_easyocr",
    "ocr-rapid": "ocr:against_rapidocr",
    "ocr-quality": "ocr:quality",
    "ocr-engines": "ocr:both_engines",
    "pdf": "reading:long_pdf",
    "regions": "regions:run",
    "extract": "extract:run",
    "scale": "scale:run",
    "large-store": "large_store:run",
    **{f"train-{name}": f"classifiers:{name}" for name in ("ramen", "updn", "ban", "qcg", "rn", "mac")},
}


@click.command()
@click.argument("name", type=click.Choice(list(BENCHMARKS)))
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path), help="The public data's folder.")
@click.option("--device", default="cpu", show_default=True)
@click.option("--limit", type=int, help="How many images, questions or records.")
@click.option("--json", "as_json", is_flag=True)
def main(name: str, data: Path | None, device: str, limit: int | None, as_json: bool) -> None:
    """Run one benchmark, with an empty cache."""
    tune_process()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["M4C_CACHE"] = str(Path(folder, "cache"))
        scratch = Path(folder, "scratch")
        scratch.mkdir()
        options = Options(data=data and data.resolve(), device=device, limit=limit, scratch=scratch)
        result = pkgutil.resolve_name(f"benchmarks.{BENCHMARKS[name]}")(options)
    click.echo(json.dumps(result) if as_json else "\n".join(f"{key}: {value}" for key, value in result.items()))


if __name__ == "__main__":
    main()
