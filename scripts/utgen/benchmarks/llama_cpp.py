"""The real llama.cpp as a peer: its own programs quantize a Llama and score it."""

import json
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from utgen_golden.formats.hub import HubModel
from utgen_golden.formats.tensor_file import map_tensors
from utgen_golden.support.errors import InputError
from utgen_tb.tools import toolchain

try:
    import gguf
except ImportError:
    raise InputError("The study 'llama.cpp' writes a GGUF file. Install utgen's `peers` extra.") from None

_PROGRAMS = ("llama-imatrix", "llama-perplexity", "llama-quantize")
_FLOAT, _IMPORTANCE, _QUANTIZED = "float.gguf", "importance.gguf", "quantized.gguf"
_SIGNATURE_BYTES = 8  # of a file of logits, before its context, vocabulary, windows and ids


class Score(NamedTuple):
    """Against float: the mean divergence in nats, and the share of top tokens that are equal."""

    divergence: float
    agreement: float


class LlamaCpp:
    """Works in `folder`, on windows of `context` tokens."""

    def __init__(self, name: str, folder: Path, context: int) -> None:
        if missing := [program for program in _PROGRAMS if not shutil.which(program)]:
            raise InputError(f"{missing[0]} is not on PATH. Install llama.cpp, as from conda-forge.")
        self._folder, self._context = folder, context
        _write_gguf(
            HubModel(name).fetch("config.json", "tokenizer.json", "model.safetensors"), folder / _FLOAT
        )

    def read(self, text: str, label: str) -> tuple[list[list[int]], float]:
        """Keeps the float model's logits under `label`. Gives the windows of ids, and their perplexity."""
        log = self._on_text("llama-perplexity", text, "--kl-divergence-base", label)
        path = self._folder / label
        context, _, windows = np.fromfile(path, np.int32, 3, offset=_SIGNATURE_BYTES)
        ids = np.fromfile(path, np.int32, 3 + windows * context, offset=_SIGNATURE_BYTES)[3:]
        return ids.reshape(windows, context).tolist(), _figure(log, "Final estimate: PPL =")

    def weigh(self, samples: str) -> None:
        """Finds the importance matrix."""
        self._on_text("llama-imatrix", samples, "--no-ppl", "--output-file", _IMPORTANCE)

    def quantize(self, form: str, *, weighted: bool) -> int:
        """Gives the bytes of the tensors. With a tied head, a token reads them all."""
        importance = ["--imatrix", _IMPORTANCE] * weighted
        self._run("llama-quantize", *importance, _FLOAT, _QUANTIZED, form)
        return sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(self._folder / _QUANTIZED).tensors)

    def score(self, label: str) -> Score:
        """Of what was last quantized."""
        flags = "--ctx-size", str(self._context), "--kl-divergence", "--kl-divergence-base", label
        log = self._run("llama-perplexity", "--model", _QUANTIZED, *flags)
        return Score(_figure(log, r"Mean\s+KLD:"), _figure(log, "Same top p:") / 100)

    def _on_text(self, program: str, text: str, *flags: str) -> str:
        (self._folder / "text.txt").write_text(text, "utf-8")
        given = "--model", _FLOAT, "--file", "text.txt", "--no-escape", "--ctx-size", str(self._context)
        return self._run(program, *given, *flags)

    def _run(self, *command: str) -> str:
        return toolchain.check(command, self._folder)


def _figure(log: str, before: str) -> float:
    if found := re.search(rf"{before}\s*([\d.]+)", log):
        return float(found[1])
    raise InputError(f"llama.cpp gave no figure:\n{toolchain.tail(log)}")


def _write_gguf(source: Path, path: Path) -> None:
    """Of a Llama with SmolLM's tokenizer, in single precision."""
    config, tokenizer = (
        json.loads((source / name).read_bytes()) for name in ("config.json", "tokenizer.json")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get))
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in map_tensors(source / "model.safetensors").items():
        tensor = np.asarray(stored, np.float32)
        if count := heads.get(name.split(".")[-2]):  # llama.cpp turns neighbours, and transformers halves.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(f"{names.get_name(name.removesuffix('.weight'))}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
