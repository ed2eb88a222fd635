"""A tiny SmolVLM with random weights, in the files that the real one has. Nothing is downloaded."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SPECIALS = [
    "<|im_start|>",
    "<end_of_utterance>",
    "<image>",
    "<fake_token_around_image>",
    "<global-img>",
    *(f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)),
]


def byte_tokenizer():
    """Each byte is a token."""
    tokenizer = Tokenizer(models.BPE({c: i for i, c in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIALS)
    return tokenizer


def tiny_smolvlm(folder, seed=0):
    """Write it, and give the value for `tiles.model`. A tile is 64 pixels wide, and has 4 tokens."""
    from transformers import Idefics3Config, Idefics3ForConditionalGeneration

    tokenizer = byte_tokenizer()
    layers = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "initializer_range": 0.1}
    text = {"model_type": "llama", "num_key_value_heads": 2, "vocab_size": tokenizer.get_vocab_size()}
    config = Idefics3Config(
        vision_config=layers | {"num_hidden_layers": 1, "image_size": 64, "patch_size": 16},
        text_config=layers | text | {"num_hidden_layers": 2},
        image_token_id=tokenizer.token_to_id("<image>"),
        pad_token_id=None,
        scale_factor=2,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        Idefics3ForConditionalGeneration(config).to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)
