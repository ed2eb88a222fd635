import os
import warnings

from m4c.pipeline.stages.quiet import environment, no_warnings


def test_the_environment_is_put_back(monkeypatch):
    monkeypatch.setenv("HOSTS_OWN", "kept")
    before = dict(os.environ)
    with environment("HOSTS_OWN", ONLY_INSIDE="1"):
        os.environ["HOSTS_OWN"] += os.environ["ONLY_INSIDE"]
    assert dict(os.environ) == before


def test_warnings_come_back_when_the_first_to_enter_leaves_first():
    before, first, second = list(warnings.filters), no_warnings(), no_warnings()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert warnings.filters != before
    second.__exit__(None, None, None)
    assert warnings.filters == before
