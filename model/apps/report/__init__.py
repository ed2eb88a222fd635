"""One self-contained HTML page about an evaluation, or about a store."""

from m4c.model.apps.report.evaluation import report_evaluation
from m4c.model.apps.report.store import report_store

__all__ = ["report_evaluation", "report_store"]
