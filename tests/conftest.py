"""Tiny checkpoints of every published family, and the manual's commands, for any test that wants them."""

import gc
import json
import os
import re
import select
import shlex
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import tokenizers

ROOT = Path(__file__).parents[1]
LOOPED = ROOT / "tests" / "data" / "looped"
_LLAMA = {
    "hidden_size": 24,
    "intermediate_size": 20,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 48,
}
TINY = {
    "llama": _LLAMA,
    "qwen2": _LLAMA,
    "qwen3": _LLAMA | {"head_dim": 8},
    "mistral": _LLAMA | {"sliding_window": 5},
    "phi3": _LLAMA | {"hidden_size": 32, "partial_rotary_factor": 0.5, "pad_token_id": 0},
    "smollm3": _LLAMA | {"no_rope_layer_interval": 2, "pad_token_id": 0},
    "gemma3_text": _LLAMA
    | {"head_dim": 8, "query_pre_attn_scalar": 12, "sliding_window": 5, "sliding_window_pattern": 2},
    "hrm_text": {key: _LLAMA[key] for key in _LLAMA if key != "num_key_value_heads"}
    | {"num_hidden_layers": 1, "head_dim": 8, "L_cycles": 2, "embedding_scale": 4.0, "prefix_lm": False},
    "gpt2": {"n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 48},
    "t5": {"d_model": 16, "d_kv": 6, "d_ff": 20, "num_heads": 2, "num_layers": 1, "num_decoder_layers": 2}
    | {"n_positions": 48, "decoder_start_token_id": 0},
}


FAMILIES = (*TINY, "ouro", "huginn")

_BERT = {key: _LLAMA[key] for key in _LLAMA if key != "num_key_value_heads"} | {"max_position_embeddings": 16}
ENCODERS = {
    "bert": _BERT,
    "distilbert": {"dim": 24, "hidden_dim": 20, "n_layers": 2, "n_heads": 4, "max_position_embeddings": 16},
    "roberta": _BERT | {"hidden_act": "relu"},
    "albert": _BERT | {"num_hidden_layers": 3, "embedding_size": 10},
}
_WHISPER = {
    **{"num_mel_bins": 10, "d_model": 24, "max_source_positions": 10, "max_target_positions": 9},
    **{f"{side}_layers": 2 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 3 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 20 for side in ("encoder", "decoder")},
    **{"pad_token_id": 2, "decoder_start_token_id": 33, "begin_suppress_tokens": None},
}
_WHISPER_PROMPT = {
    "lang_to_id": {"<|en|>": 34, "<|de|>": 35, "<|fr|>": 36},
    "task_to_id": {"translate": 37, "transcribe": 38},
    **{"no_timestamps_token_id": 40, "forced_decoder_ids": [[1, None], [2, 38]], "is_multilingual": True},
    **{"decoder_start_token_id": 33, "eos_token_id": 2, "suppress_tokens": [1], "begin_suppress_tokens": [2]},
}


def pytest_configure():
    """Searching PyTorch's and Amaranth's millions of objects for garbage would take a tenth of the time."""
    gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(params=ENCODERS)
def encoder_family(request):
    return request.param


@pytest.fixture(scope="session")
def embedder(checkpoint):
    """A BERT with the files of sentence-transformers, and a list of words for a tokenizer."""
    folder = checkpoint("bert")
    modules = [("Transformer", ""), ("Pooling", "1_Pooling"), ("Normalize", "2_Normalize")]
    (folder / "1_Pooling").mkdir()
    for name, keys in {
        "modules.json": [
            {"type": f"sentence_transformers.models.{kind}", "path": at} for kind, at in modules
        ],
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
        "tokenizer_config.json": {"tokenizer_class": "BertTokenizer"},
    }.items():
        (folder / name).write_text(json.dumps(keys))
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] the cat sat ##s . , cafe ##t on mat"
    (folder / "vocab.txt").write_text("\n".join([*words.split(), *"abcdefghijklmnopqrstuvwxyz"]) + "\n")
    return folder


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """`clip(seconds, name, rate, channels, subtype)` writes a file of the same rising tones at any rate."""
    import numpy as np
    import soundfile

    def write(seconds=0.15, name="clip.wav", rate=16000, channels=1, subtype=None):
        times = np.arange(round(seconds * rate)) / rate
        sound = sum(0.1 * np.sin(2 * np.pi * pitch * times * (1 + times / 4)) for pitch in (210, 700, 1900))
        path = tmp_path_factory.mktemp("sound") / name
        soundfile.write(path, np.outer(sound, np.ones(channels)), rate, subtype)
        return path

    return write


@pytest.fixture(scope="session")
def families():
    return FAMILIES


@pytest.fixture(scope="session")
def transformers_model():
    """`transformers_model(family, **config)` has weights large enough to show a wrong convention.

    One of the `ENCODERS` is a classifier if it is given `num_labels`.
    """
    import torch
    import transformers

    def build(family, **config):
        tokens = {"vocab_size": 41, "bos_token_id": 1, "eos_token_id": 2}
        kind = transformers.AutoModelForSeq2SeqLM if family == "t5" else transformers.AutoModelForCausalLM
        if family == "whisper":
            kind = transformers.AutoModelForSpeechSeq2Seq
        elif family in ENCODERS:
            classifies = "num_labels" in config
            kind = transformers.AutoModelForSequenceClassification if classifies else transformers.AutoModel
        sizes = (TINY | ENCODERS | {"whisper": _WHISPER})[family]
        config = transformers.AutoConfig.for_model(family, **tokens | sizes | config)
        model = kind.from_config(config).eval().requires_grad_(False)
        generator = torch.Generator().manual_seed(0)
        for name, tensor in model.named_parameters():
            gain = tensor.ndim == 1 and name.endswith("weight") and family != "gemma3_text"  # It adds the 1.
            tensor.normal_(float(gain), 0.25, generator=generator)
        return model

    return build


@pytest.fixture(scope="session")
def checkpoint(request, tmp_path_factory):
    """`checkpoint(family, **config)` is a folder as transformers saves it, with 41 ids and no tokenizer."""

    def save(family, **config):
        if family in FAMILIES and family not in TINY:
            return LOOPED / family
        folder = tmp_path_factory.mktemp(family)
        request.getfixturevalue("transformers_model")(family, **config).save_pretrained(folder)
        if family == "whisper":
            (folder / "generation_config.json").write_text(json.dumps(_WHISPER_PROMPT))
        return folder

    return save


@pytest.fixture(scope="session")
def edit_json():
    """`edit_json(path, key=value)` sets keys of a file, and removes those whose value is `...`."""

    def edit(path, **changes):
        keys = json.loads(path.read_text()) | changes
        path.write_text(json.dumps({key: value for key, value in keys.items() if value is not ...}))

    return edit


@pytest.fixture(scope="session")
def sorter():
    """`sorter(width, updates, scale)` is a stock `nn.Transformer` that is learning to sort five digits.

    Its embeddings are PyTorch's default times `scale`, so its first scores run into the thousands.
    """
    import torch
    from torch import nn

    import utgen

    def train(width, updates, scale):
        torch.manual_seed(0)
        parts = nn.ModuleDict({name: nn.Embedding(12, width) for name in ("embedding", "positions")})
        parts["transformer"] = nn.Transformer(width, 4, 1, 1, width, dropout=0, batch_first=True)
        parts["output"] = nn.Linear(width, 12)
        optimizer = torch.optim.Adam(parts.parameters(), 0.1 / width, fused=True)
        mask = nn.Transformer.generate_square_subsequent_mask(6)
        for _ in range(updates):
            source = torch.randint(2, 12, (32, 5))
            target = nn.functional.pad(nn.functional.pad(source.sort().values, (1, 0)), (0, 1), value=1)
            inputs = (
                parts.embedding(ids) * scale + parts.positions.weight[: ids.shape[1]]
                for ids in (source, target[:, :-1])
            )
            logits = parts.output(parts.transformer(*inputs, tgt_mask=mask))
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits.mT, target[:, 1:]).backward()
            optimizer.step()
        side = {"max_steps": 1, "max_length": 6, "symbols": ["<s>", "</s>", *"0123456789"]}
        both = {name: [f"encoder.{name}", f"decoder.{name}"] for name in ("embedding", "positions")}
        return utgen.from_state_dict(
            parts.state_dict(),
            rename={"transformer": "", **both},
            heads=4,
            norm_place="post",
            coordinates="embedding",
            embedding_scale=scale,
            encoder=side,
            decoder={**side, "start": 0, "end": 1},
            calibration=[f"{number:05}" for number in range(0, 100_000, 997)],
        )

    return train


@pytest.fixture(scope="session")
def manual():
    """By page, the words of each command in a block of shell, or in a sentence if it has an argument."""

    def commands(page):
        pattern = r"^```sh\n(.*?)^```|`((?:utgen|scripts/run) [a-z]+ [^`]+|scripts/test [^`]+)`"
        found = re.findall(pattern, page.read_text().replace("\\\n", ""), re.DOTALL | re.MULTILINE)
        lines = [line for block, inline in found for line in block.splitlines() or [inline]]
        return [words for line in lines if (words := shlex.split(line, comments=True))]

    return {page.name: commands(page) for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}


@pytest.fixture(scope="session")
def as_a_device():
    """`with as_a_device(port)` gives a terminal device that leads to a simulated SoC, and what it is sent."""

    @contextmanager
    def attach(port):
        ours, theirs = os.openpty()
        written, stopping = [], threading.Event()
        port.timeout_cycles = 10_000

        def carry():
            while not stopping.is_set():
                if select.select([ours], [], [], 0)[0]:
                    written.append(os.read(ours, 1 << 16))
                    port.write(written[-1])
                os.write(ours, port.read_until(b"\xc0"))

        (carrier := threading.Thread(target=carry)).start()
        try:
            yield os.ttyname(theirs), written
        finally:
            stopping.set()
            carrier.join()
            os.close(ours), os.close(theirs)

    return attach


@pytest.fixture(scope="session")
def add_tokenizer():
    """`add_tokenizer(folder)` gives a checkpoint of 270 ids a piece for each byte, and a chat template."""

    def add(folder):
        pieces = tokenizers.ByteLevelBPETokenizer()
        pieces.train_from_iterator(
            ["the cat sat"] * 3, special_tokens=["<pad>", "<s>", "</s>"], show_progress=False
        )
        pieces.save(str(folder / "tokenizer.json"))
        (folder / "chat_template.jinja").write_text("<s>[{{ messages[0].content }}]")
        return folder

    return add


@pytest.fixture(scope="session")
def talker(checkpoint, add_tokenizer):
    """A checkpoint with a template for whole conversations. Its replies never end by themselves."""
    config = {"vocab_size": 270, "eos_token_id": None, "num_hidden_layers": 1, "max_position_embeddings": 96}
    folder = add_tokenizer(checkpoint("llama", **config))
    turns = "{% for message in messages %}{{ message.role[0] }}{{ message.content }}|{% endfor %}a"
    (folder / "chat_template.jinja").write_text(turns)
    return folder
