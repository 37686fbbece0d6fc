"""The host's memory, for random layers of Llama 2 7B's shape. It takes minutes, and 10 GB of disk."""

import json
import os
import sys

import ml_dtypes
import numpy as np

from utgen_golden.formats.tensor_file import write_tensors

WIDTH, HIDDEN, VOCABULARY = 4096, 11008, 32000
CORE = ["--weight-bits=4", "--context=1024", "--ports=4", "--lanes=128", "--slots=1"]
MOST_BYTES, MOST_GROWTH = 4e9, 1e8  # A layer has 2e8 weights.


def write_checkpoint(folder, layers):
    """Each matrix is another stretch of one draw, which is much quicker than a draw for each."""
    generator = np.random.default_rng(0)
    draw = generator.standard_normal((VOCABULARY + 1000) * WIDTH, np.float32)
    draw = np.multiply(draw, 0.01, out=draw).astype(ml_dtypes.bfloat16)
    shapes = {"model.embed_tokens": (VOCABULARY, WIDTH), "lm_head": (VOCABULARY, WIDTH)}
    norms = ["model.norm"]
    for layer in (f"model.layers.{index}" for index in range(layers)):
        shapes |= {f"{layer}.self_attn.{part}_proj": (WIDTH, WIDTH) for part in "qkvo"}
        shapes |= {f"{layer}.mlp.{part}_proj": (HIDDEN, WIDTH) for part in ("gate", "up")}
        shapes[f"{layer}.mlp.down_proj"] = WIDTH, HIDDEN
        norms += [f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm"]
    tensors = {f"{name}.weight": np.ones(WIDTH, draw.dtype) for name in norms}
    for name, (rows, columns) in shapes.items():
        start = generator.integers(len(draw) - rows * columns)
        tensors[f"{name}.weight"] = draw[start : start + rows * columns].reshape(rows, columns)
    folder.mkdir()
    write_tensors(folder / "model.safetensors", tensors)
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "num_hidden_layers": layers}))


def peak_of(*arguments):
    """The most resident bytes of a command, with its mapped files."""
    command = [sys.executable, "-m", "utgen", *map(str, arguments)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    assert status == 0
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{arguments[0]}: {peak / 1e9:.2f} GB, {usage.ru_utime + usage.ru_stime:.0f} CPU seconds", flush=True
    )
    return peak


def test_the_peak_is_under_4_gb_and_does_not_grow_with_depth(tmp_path, monkeypatch):
    monkeypatch.setenv("UTGEN_CACHE", str(tmp_path / "cache"))
    peaks = []
    for layers in (1, 3):
        write_checkpoint(model := tmp_path / f"layers-{layers}", layers)
        peaks.append(peak_of("generate", model, "-o", tmp_path / "core", *CORE))
    peaks.append(peak_of("pack", model, tmp_path / "core", "-o", tmp_path / "image.bin"))
    assert max(peaks) < min(MOST_BYTES, peaks[0] + MOST_GROWTH)
