"""Progress bars that do not flood a log file."""

import sys
from typing import Any

from tqdm import tqdm

LOG_SECONDS = 30


def progress(*arguments: Any, **options: Any) -> tqdm:
    """`tqdm`, but without a terminal it writes only now and then."""
    slowly: dict[str, Any] = {} if sys.stderr.isatty() else {"mininterval": LOG_SECONDS, "maxinterval": 2 * LOG_SECONDS}
    return tqdm(*arguments, **slowly | options)
