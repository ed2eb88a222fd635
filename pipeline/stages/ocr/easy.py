"""EasyOCR, word by word. It is optional, and imported only when an engine is built."""

import re
import zipfile
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from m4c.pipeline.base.cache import cache_entry
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import writing
from m4c.pipeline.stages.ocr import OcrEngine
from m4c.pipeline.stages.ocr.layout import arrange
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.ocr.strips import Strip, StripWord
from m4c.pipeline.stages.quiet import environment, no_warnings
from m4c.pipeline.store.records import Ocr


class Engine(OcrEngine):
    uses_torch = True

    @classmethod
    def identity(cls, settings: OcrSettings) -> dict[str, Any]:
        """The version and the languages fix the weights: EasyOCR loads only files whose checksums it lists."""
        try:
            release = metadata.version("easyocr")
        except metadata.PackageNotFoundError:
            raise UserError("ocr.engine is easy, but EasyOCR is not installed. Run: pip install easyocr") from None
        if settings.file and not Path(settings.file).is_dir():
            raise UserError(
                f"ocr.file is {settings.file}, which is not a folder. Give the one with EasyOCR's .pth files."
            )
        return {"version": 2, "easyocr": release, "languages": sorted(set(settings.languages))}

    def __init__(self, settings: OcrSettings, device: str, threads: int) -> None:
        from m4c.pipeline.base.device import choose_device, choose_dtype

        super().__init__(settings, device, threads)
        chosen = choose_device(device)
        self._reader = reader = _open_reader(settings, str(chosen))
        if chosen.type == "cuda":  # EasyOCR would spread each image over all GPUs, and a worker has one
            reader.detector, reader.recognizer = reader.detector.module, reader.recognizer.module
        _speed_up(reader.detector, choose_dtype("auto", chosen))

    def read(self, image: Image.Image) -> Ocr:
        side = self.settings.side
        if min(image.size) * min(1, side / max(image.size)) < 4:  # too thin to hold text, and EasyOCR would raise
            return arrange([], image.size)
        grey, found = np.asarray(image.convert("L")), []
        with no_warnings():  # about its use of PyTorch, for every word
            [level], [tilted] = self._reader.detect(np.asarray(image), canvas_size=side, width_ths=0, reformat=False)
            for corners, text, confidence in self._reader.recognize(grey, level, tilted, reformat=False):
                a, b, c, d = np.array(corners, float)  # clockwise from the top left
                strip = Strip((a + b + c + d) / 4, (b + c - a - d) / 2, (c + d - a - b) / 2)
                if min(strip.length, strip.height) < 1:
                    continue
                if " " in text.strip():  # the detector saw one word, so the space may be only a wide gap
                    text, confidence = max(
                        [(text, confidence), *self._read_again(grey, strip)], key=lambda pair: pair[1]
                    )
                found.append((strip, _words(text, float(confidence), self.settings.min_confidence)))
        return arrange(found, image.size, np.asarray(image))

    def _read_again(self, grey: np.ndarray, strip: Strip) -> list[tuple[str, float]]:
        """With a little more margin, which also draws the letters closer together."""
        along, down = strip.along * (1 + 0.1 * strip.height / strip.length), strip.down * 1.1
        corners = [strip.centre + (x * along + y * down) / 2 for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
        return [result[1:] for result in self._reader.recognize(grey, [], [corners], reformat=False)]


def _words(text: str, confidence: float, least: float) -> list[StripWord]:
    """A box that holds several words is shared out by their letters."""
    # EasyOCR gives the product of n characters' confidences to the power 2 / sqrt(n). Their mean is fair to long words.
    confidence **= 0.5 / max(1, len(text)) ** 0.5
    pieces = re.finditer(r"\S+", text) if confidence >= least else ()
    return [StripWord(piece[0], confidence, piece.start() / len(text), piece.end() / len(text)) for piece in pieces]


def _open_reader(settings: OcrSettings, device: str) -> Any:
    languages = Engine.identity(settings)["languages"]
    with environment("LD_LIBRARY_PATH", "LRU_CACHE_CAPACITY"):  # it sets the second to 1, which slows all of PyTorch
        import easyocr

    own = cache_entry("downloads", "easyocr")
    folder = Path(settings.file) if settings.file else own
    options = {"model_storage_directory": str(folder), "user_network_directory": str(own), "download_enabled": False}
    try:
        empty = easyocr.Reader(languages, gpu=device, detector=False, recognizer=False, **options)
    except ValueError as error:
        raise UserError(f"EasyOCR cannot read ocr.languages {languages}: {' '.join(map(str, error.args))}.") from None
    readers = [model for generation in ("gen2", "gen1") for model in empty.recognition_models[generation].values()]
    chosen = next(m for m in readers if (m["model_script"], m["characters"]) == (empty.model_lang, empty.character))
    for model in (empty.detection_models["craft"], chosen):
        if (folder / model["filename"]).exists():
            continue
        if settings.file:
            raise UserError(f"{folder} lacks {model['filename']}. Unzip {model['url']} there, or leave ocr.file empty.")
        _fetch(model["url"], folder / model["filename"])
    try:
        with no_warnings():
            return easyocr.Reader(languages, gpu=device, **options)
    except FileNotFoundError as error:  # what it raises for a wrong checksum, before it would unpickle the file
        cause = str(error).removesuffix(" and downloads disabled")
        raise UserError(f"{cause}: this is not EasyOCR's own file. Delete it and get it again.") from None


def _fetch(url: str, target: Path) -> None:
    """EasyOCR's own download does not resume, and two workers would write one file."""
    from m4c.pipeline.base.download import cached_download

    archive = cached_download(url)
    try:
        with zipfile.ZipFile(archive) as files, writing(target) as temporary:
            temporary.write_bytes(files.read(target.name))
    except (zipfile.BadZipFile, KeyError):
        raise UserError(f"{archive} is not a zip file with {target.name}. Delete it, and run again.") from None


def _speed_up(detector: Any, dtype: Any) -> None:
    """Fold each batch norm into its convolution, and compute channels-last in `dtype`."""
    import torch

    for block in detector.modules():
        layers = list(block.named_children()) if isinstance(block, torch.nn.Sequential) else []
        for (name, layer), (next_name, following) in pairwise(layers):
            if isinstance(layer, torch.nn.Conv2d) and isinstance(following, torch.nn.BatchNorm2d):
                setattr(block, name, torch.nn.utils.fuse_conv_bn_eval(layer, following))
                setattr(block, next_name, torch.nn.Identity())
    detector.to(dtype=dtype, memory_format=torch.channels_last)
    detector.register_forward_pre_hook(lambda _, inputs: inputs[0].to(dtype, memory_format=torch.channels_last))
    detector.register_forward_hook(lambda _, inputs, outputs: (outputs[0].float(), None))
