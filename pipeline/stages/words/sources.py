"""Where the `.bin` file comes from: the user, a download, or a fit."""

from pathlib import Path
from typing import Any

from m4c.pipeline.base.cache import cache_entry, locked_entry
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import file_sha256, fingerprint, remembered_sha256
from m4c.pipeline.stages.words.settings import WordSettings

WIKI_EN = "https://dl.fbaipublicfiles.com/pythia/pretrained_models/fasttext/wiki.en.bin"
BERT = "google-bert/bert-base-uncased"
# The fit's last bits differ between machines, so its recipe names it. Change the recipe whenever the fit changes.
RECIPE: dict[str, Any] = {
    "bert_sha256": "68d45e234eb4a928074dfd868cead0219ab85354cc53d20e772753c6bb9169d3",
    "buckets": 100_003,
    "ridge": 1.0,
}


def identify(settings: WordSettings) -> dict[str, Any]:
    if settings.vectors == "fitted" and not settings.file:
        return {"vectors": "fitted", **RECIPE}
    return {"vectors": "file", "sha256": remembered_sha256(locate(settings))}  # downloaded or brought: the same


def locate(settings: WordSettings) -> Path:
    """The file, made first if need be."""
    if settings.file:
        if not Path(settings.file).is_file():
            raise UserError(f"words.file is {settings.file}, which is not a file. Give a fastText .bin file.")
        return Path(settings.file)
    if settings.vectors == "none":
        raise UserError("words.vectors is none, but word vectors are needed here. Set it to fitted.")
    if settings.vectors == "wiki.en":
        from m4c.pipeline.base.download import cached_download

        return cached_download(WIKI_EN)
    name = f"fitted-{fingerprint(RECIPE)}"
    path = cache_entry("vectors", name) / "vectors.bin"
    if not path.exists():
        with locked_entry("vectors", name, "Another process is fitting the word vectors. Waiting for it."):
            if not path.exists():  # else that process has fitted them
                _fit(path)
    return path


def _fit(path: Path) -> None:
    from m4c.pipeline.base.download import hub_file
    from m4c.pipeline.stages.words.fasttext import write_bin
    from m4c.pipeline.stages.words.fit import bert_words, fit_rows, principal_components

    weights = hub_file(BERT, "model.safetensors")
    if file_sha256(weights) != RECIPE["bert_sha256"]:
        raise UserError(
            f"{weights} is not the BERT that the default word vectors are fitted from. Delete {weights.resolve()} to "
            "download it again, or set words.file to a fastText .bin file."
        )
    say("Fitting word vectors to BERT's embedding table. This is done once, and takes under a minute.")
    words, table = bert_words(weights, hub_file(BERT, "vocab.txt"))
    rows = fit_rows(words, principal_components(table), buckets=RECIPE["buckets"], ridge=RECIPE["ridge"])
    write_bin(path, words, rows)
