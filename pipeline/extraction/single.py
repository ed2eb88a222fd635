"""One image's record, through the same cache as `extract`, in this process."""

import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from m4c.pipeline.base.files import results_folder
from m4c.pipeline.cache.results import find_value, save, stage_fingerprint
from m4c.pipeline.extraction.inputs import Source
from m4c.pipeline.stages.extractor import Extractor
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.store.codec import PARTS, decode
from m4c.pipeline.store.keys import image_hash
from m4c.pipeline.store.records import Record, Stage
from m4c.pipeline.store.shards import value_digest

# Taken once, since a service goes on running the code that it has loaded even if the files change.
_fingerprints: weakref.WeakKeyDictionary[Extractor, dict[Stage, str]] = weakref.WeakKeyDictionary()


def cached_record(extractor: Extractor, path: Path) -> Record:
    """Computes only the stages that the cache lacks, and adds them to it, unless it is read-only or full."""
    source = Source()
    with suppress(OSError):
        source = Source(path, image_hash(path)) if path.is_file() else source
    if not source.image_hash:
        return extractor.record(path)  # which says what is wrong with it
    if extractor not in _fingerprints:
        _fingerprints[extractor] = {stage: stage_fingerprint(stage, one) for stage, one in extractor.recipes.items()}

    document, ocr_digest = Document(path), ""
    parts: dict[str, Any] = {}
    for stage, fingerprint in _fingerprints[extractor].items():
        folder, key = results_folder(stage, fingerprint), source.key(stage, ocr_digest)
        if (value := find_value(folder, key)) is None:
            document.open()  # a bad file is refused before any model is loaded
            value = memoryview(extractor.compute(stage, document, parts.get("ocr")))
            with suppress(OSError):
                if image_hash(path) == source.image_hash:
                    save(folder, {key: value})
        parts[stage] = PARTS[stage](**decode(value))
        ocr_digest = value_digest(value) if stage == "ocr" else ocr_digest
    return Record(**parts)
