from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.identity import code_digest, content_digest, source_files

PART = '''"""A part."""
import numpy
from helpers import scale  # in the project

class Part:
    def size(self):
        """How large it is."""
        return scale(2)
'''


@pytest.fixture
def part():
    Path("helpers").mkdir()
    Path("helpers/__init__.py").write_text("from .inner import scale\n")
    Path("helpers/inner.py").write_text("def scale(x):\n    return 3 * x\n")
    Path("unrelated.py").write_text("x = 1\n")
    Path("part.py").write_text(PART)
    return code_digest("part:Part")


@pytest.mark.parametrize(
    "file, old, new, counts",
    [
        ("part.py", "scale(2)", "scale(2.0)", True),
        ("helpers/inner.py", "3 * x", "3 + x", True),
        ("part.py", "in the project", "ours", False),
        ("part.py", "How large", "How big", False),
        ("part.py", "scale(2)", "scale(\n            2,\n        )", False),
        ("unrelated.py", "1", "2", False),
    ],
)
def test_code_counts_by_what_it_does(part, file, old, new, counts):
    Path(file).write_text(Path(file).read_text().replace(old, new))
    assert (code_digest("part:Part") != part) == counts


def test_only_the_project_s_modules_are_followed_and_none_is_run(part):
    Path("helpers/inner.py").write_text("raise SystemExit")
    assert set(source_files(["part"])) == {"part", "helpers", "helpers.inner"}
    with pytest.raises(UserError, match="absent"):
        code_digest("absent:Part")


def test_a_stage_s_code_is_its_own():
    ocr = source_files(["m4c.pipeline.stages.ocr", "m4c.pipeline.stages.ocr.rapid"])
    assert {"m4c.pipeline.stages.ocr.rapid", "m4c.pipeline.stages.images"} <= ocr.keys()
    assert not [name for name in ocr if any(part in name for part in (".words", ".regions", ".easy", ".formats"))]
    network = {path.name for path in source_files(["m4c.model.networks.m4c.network"]).values()}
    assert {"text.py", "contractions.json"} <= network and "server.py" not in network


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["a = 1", "a = '1'", "a = True", "a = None", "a = [b]", "a = (b,)", "a.b"]), max_size=3)
)
def test_other_code_has_another_digest(lines):
    Path("one.py").write_text("\n".join(lines))
    before = code_digest("one")
    Path("one.py").write_text("\n".join([*lines[:-1], "a = b"]))
    assert code_digest("one") != before


def test_a_folder_counts_by_its_names_and_contents_wherever_it_is():
    for folder in ("one/sub", "two/sub"):
        Path(folder).mkdir(parents=True)
        Path(folder, "config.json").write_text("{}")
    Path("two/.download-notes").write_text("today")
    before = content_digest(Path("one"))
    assert content_digest(Path("two")) == before
    Path("two/sub/config.json").write_text("{ }")
    Path("one/sub/config.json").rename("one/sub/other.json")
    assert len({before, content_digest(Path("one")), content_digest(Path("two"))}) == 3
