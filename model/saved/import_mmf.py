"""`m4c import mmf`: MMF's checkpoint becomes a saved model, and its imdbs and features a store and questions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from m4c.model.networks.answers_file import SPECIALS, read_answers
from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.m4c.sizes import PHOC_BITS, Sizes
from m4c.model.networks.m4c.start.mmf import MODULES, from_mmf
from m4c.model.networks.m4c.start.pretrained import LAYER, Encoder
from m4c.model.networks.network import Assets
from m4c.model.networks.settings import ModelSettings
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel, check_free
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.outputs import is_model
from m4c.pipeline.base.settings import changed, load_settings, merged
from m4c.pipeline.importers.mmf import import_data, recipes_for
from m4c.pipeline.importers.mmf_pickles import read_checkpoint
from m4c.pipeline.stages.words.fasttext import WIDTH

# Changing any other of M4C's settings gives a network that these weights were not trained for.
ADJUSTABLE = {
    "encoder", "heads", "steps", "width", "question_layers", "joint_layers",
    "dropout", "attention_dropout", "pretrained_rate", "train_word_table",
}  # fmt: skip


def import_mmf(
    params: Params,
    *,
    imdb: Sequence[Path] = (),
    objects: Path | None = None,
    ocr: Path | None = None,
    fc7: Path | None = None,
    checkpoint: Path | None = None,
    vocabulary: Path | None = None,
    out: Path,
) -> dict[str, Any]:
    """Settings that the user has not set take the paper's values, and not the project's defaults."""
    if not (imdb or checkpoint or vocabulary) or ((objects or ocr) and not imdb):
        raise UserError("Give --imdb (features need it for their words and boxes), or --checkpoint, or both.")
    if bool(checkpoint) != bool(vocabulary):
        raise UserError("Give --checkpoint and --vocabulary together: its fixed_answer_vocab_*.txt names its outputs.")
    if fc7 and not (objects or ocr):
        raise UserError("--fc7 is stored with the features, so give --objects or --ocr too. A checkpoint has its own.")
    paper = merged(load_settings(Params, "paper")[0], load_settings(Params, "paper-features")[0])
    params = merged(paper, params)
    fitted = params.words.vectors == "fitted" and not params.words.file
    result: dict[str, Any] = {}

    network = None
    if checkpoint and vocabulary:  # before the features, which can take an hour
        if is_model(out / "model"):
            raise UserError(f"{out / 'model'} already holds a model. Choose another --out, or delete it.")
        check_free(out / "model", replace=False)
        _check_recipe(params.model, paper.model)
        if fitted:
            raise UserError(
                "words.vectors is fitted, but MMF's models were trained on wiki.en.bin, and would answer wrongly with "
                "other vectors. Add --preset paper, or --set words.file=PATH."
            )
        network = read_network(params.model, checkpoint, vocabulary)
    if imdb:
        result |= import_data(params, imdb, objects=objects, ocr=ocr, fc7=fc7, out=out)
        if fitted:
            say("The store has the fitted word vectors. You can train on it, but MMF's checkpoints will refuse it.")
    if network:
        sizes = Sizes(**network.assets.sizes)
        recipes = recipes_for(params, sizes.objects, sizes.word_appearance)
        SavedModel(network=network, recipes=recipes).save(out / "model")
        if recipes["regions"].settings:
            say("New photos will get other OCR than MMF's, and features close to MMF's, so answers may differ.")
        result |= {"model": str(out / "model"), "vocabulary": len(network.assets.vocabulary)}
    return result


def _check_recipe(settings: ModelSettings, paper: ModelSettings) -> None:
    theirs = dict(paper.m4c)
    other = [f"model.m4c.{key}" for key, value in settings.m4c if key not in ADJUSTABLE and value != theirs[key]]
    if other := ["model.network"] if settings.network != "m4c" else other:
        raise UserError(f"These settings describe another network than MMF's: {', '.join(other)}. Use --preset paper.")


def read_network(settings: ModelSettings, checkpoint: Path, vocabulary: Path) -> M4C:
    """Widths and depths come from the tensors. Heads, lengths and the tokenizer leave no trace in them."""
    tensors = read_checkpoint(checkpoint)
    depths = _depths(tensors, checkpoint)
    try:
        sizes = _sizes(tensors, settings)
        found = [f"m4c.question_layers={depths[0]}", f"m4c.joint_layers={depths[1]}", f"m4c.width={sizes.joint[0]}"]
        settings = changed(settings, found, f"the settings for {checkpoint}")
        tokenizer = Encoder(settings.m4c.encoder).tokenizer()
        if tokenizer.get_vocab_size() != sizes.pieces:
            raise UserError(
                f"{checkpoint} has {sizes.pieces} word pieces, and {settings.m4c.encoder} has "
                f"{tokenizer.get_vocab_size()}. Set model.m4c.encoder to the BERT that it was trained with."
            )
        if settings.max_question > sizes.positions:
            raise UserError(f"model.max_question is over the {sizes.positions} positions of {checkpoint}. Lower it.")
        entries = _vocabulary(vocabulary, len(tensors["classifier.module.weight"]))
        network = M4C(settings, Assets(vocabulary=entries, tokenizer=tokenizer, sizes=asdict(sizes)))
        network.load_state_dict(from_mmf(tensors, network))
    except (RuntimeError, IndexError) as error:
        raise UserError(
            f"The tensors of {checkpoint} do not fit MMF's M4C. Give one of its checkpoints. {error}"
        ) from None
    slots = tensors["linear_ocr_feat_to_mmt_in.weight"].shape[1] - sizes.fasttext - sizes.phoc - sizes.fc7
    if slots != settings.max_ocr:  # MMF has an idle column for each word that it reads
        say(f"{checkpoint} seems to be trained on {slots} words an image, and model.max_ocr is {settings.max_ocr}.")
    return network.eval()


def _depths(tensors: Mapping[str, Tensor], checkpoint: Path) -> list[int]:
    """The layers of the two transformers, once it is sure that every tensor is there, and no other."""
    modules, depths = [name for ours, name in MODULES.items() if ours != "text_out"], []
    modules += [f"text_bert.embeddings.{table}_embeddings" for table in ("word", "position", "token_type")]
    modules += ["text_bert.embeddings.LayerNorm"]
    for stack in ("text_bert", "mmt"):
        found = (re.match(rf"{stack}\.encoder\.layer\.(\d{{1,3}})\.", name) for name in tensors)
        depths.append(1 + max((int(match[1]) for match in found if match), default=0))
        modules += [f"{stack}.encoder.layer.{n}.{part}" for n in range(depths[-1]) for part, _ in LAYER.values()]
    norms = [tensors.get(f"{name}.weight") for name in ("text_bert.embeddings.LayerNorm", "ocr_feat_layer_norm")]
    if len({norm.shape for norm in norms if norm is not None}) > 1:
        modules.append(MODULES["text_out"])
    wanted = {f"{name}.weight" for name in modules}
    wanted |= {f"{name}.bias" for name in modules if not name.endswith("_embeddings")}
    for fault, names in (("lacks", wanted - tensors.keys()), ("has, unlike M4C,", tensors.keys() - wanted)):
        if names:
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            raise UserError(
                f"{checkpoint} {fault} the tensor {min(names)}{more}. Give a whole checkpoint of MMF's M4C."
            )
    return depths


def _sizes(tensors: Mapping[str, Tensor], settings: ModelSettings) -> Sizes:
    def shape(module: str) -> Sequence[int]:
        return tensors[f"{module}.weight"].shape

    pieces, question, joint = (
        shape(module)
        for module in (
            "text_bert.embeddings.word_embeddings",
            "text_bert.encoder.layer.0.intermediate.dense",
            "mmt.encoder.layer.0.intermediate.dense",
        )
    )
    heads = settings.m4c.heads
    # Where MMF projects the question to another width, the question's layers are the encoder's, with its heads.
    question_heads = heads if question[1] == joint[1] else Encoder(settings.m4c.encoder).config()["sizes"][1]
    return Sizes(
        pieces=pieces[0],
        piece_width=pieces[1],
        positions=shape("text_bert.embeddings.position_embeddings")[0],
        question=[question[1], question_heads, question[0]],
        joint=[joint[1], heads, joint[0]],
        objects=shape("obj_faster_rcnn_fc7.lc")[1],
        word_appearance=shape("ocr_faster_rcnn_fc7.lc")[1],
        fc7=shape("ocr_faster_rcnn_fc7.lc")[0],
        fasttext=WIDTH,
        phoc=PHOC_BITS,
        boxes=True,
    )


def _vocabulary(path: Path, outputs: int) -> list[str]:
    """An entry's line is its output, so nothing may move."""
    entries = SPECIALS + read_answers(path)
    if path.read_text("utf-8-sig").split()[: len(SPECIALS)] != SPECIALS:
        raise UserError(
            f"{path} must begin with the lines {', '.join(SPECIALS)}. Give the checkpoint's own vocabulary."
        )
    if len(entries) != outputs:
        raise UserError(
            f"{path} has {len(entries)} entries, but the checkpoint has {outputs} outputs. "
            "Give the vocabulary that it was trained with."
        )
    return entries
