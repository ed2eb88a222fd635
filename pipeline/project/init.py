"""`init`: makes a folder into a git and DVC project."""

import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from jinja2 import Template

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.datasets.settings import PREPARED
from m4c.pipeline.project.stamps import STAMPS
from m4c.pipeline.settings import PipelineSettings

OUTPUTS = [STAMPS.as_posix(), PREPARED.as_posix(), "features", "trained", "dvclive", "results"]

DVC_FILES = {
    ".dvc/config": """\
[core]
    analytics = false
    check_update = false
    autostage = true
[cache]
    type = "hardlink,copy"
""",
    ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
    ".dvcignore": "__pycache__/\n.DS_Store\nThumbs.db\n",
}


def dvc_yaml(checkout: bool = False) -> str:
    """In the checkout, the command is `cli.py`, and a stage also depends on its source code."""
    text = Path(__file__).with_name("dvc.yaml.jinja").read_text()
    return Template(text, trim_blocks=True, keep_trailing_newline=True).render(
        m4c="python cli.py" if checkout else "m4c",
        code=lambda *paths: ",\n           " + ", ".join(paths) if checkout else "",
    )


def init(folder: Path, params_yaml: str, settings: PipelineSettings) -> dict[str, Any]:
    """Write the files that are missing. None of the user's is replaced, or left where DVC would delete it."""
    if not shutil.which("git"):
        raise UserError("A DVC project needs git. Install it, and run this again.")
    files = {"params.yaml": params_yaml, "dvc.yaml": dvc_yaml()}
    _check_folder(folder, files)
    written = [name for name in files | DVC_FILES if not (folder / name).exists()]
    for name in written:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text((files | DVC_FILES)[name], encoding="utf-8")
    written += _ignore_outputs(folder / ".gitignore")

    if not (folder / ".git").exists():
        _git(folder, "init", "--quiet")
        _commit(folder, [*files, *DVC_FILES, ".gitignore"])
    elif written:
        say("This git repository is yours, so nothing was committed. Commit the new files before `dvc exp run`.")
    for setting in ("images", "train", "val", "ocr_from", "source"):
        if (path := getattr(settings.data, setting)) and not (folder / Path(path).expanduser()).exists():
            say(f"There is no {folder / path} yet. In params.yaml, data.{setting} is absolute or starts at {folder}.")
    return {"folder": str(folder), "written": written, "next": f"cd {shlex.quote(str(folder))} && dvc repro"}


def _check_folder(folder: Path, files: dict[str, str]) -> None:
    if folder.is_file():
        raise UserError(f"{folder} is a file. Name a folder.")
    for name, text in files.items():
        if (folder / name).exists() and (folder / name).read_bytes().splitlines() != text.encode().splitlines():
            raise UserError(f"{folder / name} exists with other content. Move it away, or name another folder.")
    if not (folder / "dvc.lock").exists():
        for path in (folder / name for name in OUTPUTS):
            if path.is_file() or (path.is_dir() and any(path.iterdir())):
                raise UserError(f"DVC will write to {path}, and delete what is there. Move it, or name another folder.")


def _ignore_outputs(gitignore: Path) -> list[str]:
    text = gitignore.read_bytes() if gitignore.exists() else b""
    missing = [line for name in [*OUTPUTS, "runs", "dvc_plots"] if (line := f"/{name}".encode()) not in text.split()]
    if not missing:
        return []
    with gitignore.open("ab") as file:
        file.write(b"\n" * bool(text and not text.endswith(b"\n")) + b"\n".join(missing) + b"\n")
    return [gitignore.name]


def _commit(folder: Path, files: list[str]) -> None:
    """DVC's experiments need a first commit, and `dvc exp apply` needs an author."""
    for key, value in {"user.name": "m4c", "user.email": "m4c@localhost"}.items():
        if not _git(folder, "config", "--default=", "--get", key):
            _git(folder, "config", key, value)
            say(f"git has no {key}, so this project uses {value}. `git config --unset {key}` undoes that.")
    _git(folder, "add", "--force", *files)
    _git(folder, "commit", "--quiet", "--message", "Start an m4c project")


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"`git {' '.join(arguments)}` failed in {folder}: {done.stderr.strip()}")
    return done.stdout.strip()
