"""A store that lasts for one command."""

import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from m4c.pipeline.base.cache import entry_lock, locked_entry
from m4c.pipeline.extraction.extract import extract
from m4c.pipeline.settings import PipelineSettings
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Stage


@contextmanager
def temporary_store(
    settings: PipelineSettings,
    images: Path,
    names: Collection[str] | None = None,
    stages: Collection[Stage] | None = None,
) -> Iterator[tuple[Store, dict[str, Any]]]:
    """Yields a store of the folder's images, or of those in `names`, and `extract`'s result.

    `stages` replaces those that the settings ask for. The store lies in the cache, so its shards are links, and its
    results stay cached after it has gone.
    """
    with locked_entry("scratch", uuid.uuid4().hex, waiting="") as folder:
        try:
            result = extract(settings, images=images, ocr_from=[], out=folder, names=names, stages=stages)
            yield Store(folder), result
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            entry_lock(folder).unlink(missing_ok=True)
