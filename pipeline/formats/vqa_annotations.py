"""Finds and reads the second file, in which VQA and its relatives keep their answers."""

import filecmp
import glob
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.table import Row, read_table

MAX_BYTES = 2 << 30  # VQAv2's largest has under a fifth of this


def read_annotations(questions: Path) -> tuple[Path | None, dict[int, Row]]:
    """The file that holds the answers to these questions, and each question's columns. Test splits have none."""
    name = re.sub("OpenEnded_|MultipleChoice_", "", questions.name).replace("questions", "annotations")
    if name == questions.name:
        return None, {}
    for files in _places(questions.absolute().parent, glob.escape(name)):
        if other := next((file for file in files[1:] if not filecmp.cmp(files[0], file, shallow=False)), None):
            raise UserError(
                f"Which has the answers to {questions}: {files[0]} or {other}? Put the right one beside it."
            )
        if files:
            return files[0], _read(files[0])
    for archives in _places(questions.absolute().parent, "*[Aa]nnotations*.zip"):
        for archive in archives:
            with TemporaryDirectory() as folder:
                if _unpack(archive, Path(folder, name)):
                    return archive, _read(Path(folder, name))
    return None, {}


def _places(folder: Path, pattern: str) -> Iterator[list[Path]]:
    """Nearest first. The annotations come in a zip of their own, which unpacks into a folder beside the questions'."""
    for base, below in ((folder, ""), (folder, "*/"), (folder.parent, ""), (folder.parent, "*/")):
        yield sorted(base / found for found in glob.glob(below + pattern, root_dir=base))


def _unpack(archive: Path, target: Path) -> bool:
    """Whether the archive holds a file of the target's name."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = [one for one in opened.infolist() if PurePosixPath(one.filename).name == target.name]
            if not members:
                return False
            if members[0].file_size > MAX_BYTES:
                raise zipfile.BadZipFile(f"{target.name} has over {MAX_BYTES >> 30} GB")
            with opened.open(members[0]) as packed, target.open("wb") as file:
                shutil.copyfileobj(packed, file)
            return True
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{archive} is damaged or cut short ({error}). Fetch it again, or move it away.") from None


def _read(path: Path) -> dict[int, Row]:
    annotations = {}
    for place, row in read_table(path, ["question_id"]):
        try:
            answers = [answer["answer"] for answer in row["answers"]]
            # VQA reports by the answer's type. TDIUC, with its one answer, reports by the question's.
            kind = row.get("question_type") if len(answers) == 1 else row.get("answer_type")
            annotations[row["question_id"]] = {"answers": answers, "type": kind}
        except (KeyError, TypeError):
            raise UserError(f"{path}, {place}: expected a question_id and its answers. Fetch the file again.") from None
    return annotations
