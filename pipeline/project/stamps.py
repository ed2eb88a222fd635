"""The `inputs` stage of `dvc.yaml`: notes the hash of each local file that a setting names.

Each later stage depends on the notes of its own settings, so replacing a file reruns only the stages that read it.
"""

from pathlib import Path

STAMPS = Path(".inputs")

# The settings that may name a local file or folder.
LOCAL_FILES = (
    "data.source", "data.images", "data.train", "data.val", "data.ocr_from", "ocr.file", "regions.file", "words.file",
    "model.answers_file", "model.glove_file", "train.start_from",
)  # fmt: skip


def write_stamps() -> None:
    from dvc.repo import Repo

    STAMPS.mkdir(exist_ok=True)
    with Repo() as repo:
        stage = repo.stage.get_target("inputs@local")
        values = stage.params[0].read_params()
        files = [dependency for dependency in stage.deps if dependency not in stage.params]
        for setting, file in zip(LOCAL_FILES, files, strict=True):
            # DVC has just hashed these files, and remembers, so a large folder is not read again.
            (STAMPS / setting).write_text(f"{file.get_hash().value if values[setting] else 'not set'}\n")
