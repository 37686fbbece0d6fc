"""Each width of weights on other models than the benchmark's. With `-s`, this prints the figures."""

import re
from pathlib import Path

import pytest

from utgen.cores.recordings import recordings
from utgen.quality.perplexity import Passage, read_passages, score_passages
from utgen_golden.formats.model_folder import read_model
from utgen_golden.passes.pipeline import quantize

DATA = Path(__file__).parents[1] / "data"
LIBRIVOX = Path("/usr/share/pocketsphinx/test/data/librivox")
TOKENS = 1024


def passages(model, folder):
    """Of each kind of input. A model with an encoder is scored on the float model's own replies."""
    if model.options.speech:
        sources = [next(sound.sources()) for sound in recordings(model, sorted(LIBRIVOX.glob("*.wav")))]
        replies = [(source, model.decode(source).tokens) for source in sources]
        return {"speech": [Passage(source, model.decoder_input(ids[:-1]), ids) for source, ids in replies]}
    if model.encoder:
        sentences = re.split(r"(?<=\.) |\n", (DATA / "prose.txt").read_text().strip())
        (folder / "tasks").write_text("".join(f"translate English to German: {text}\n" for text in sentences))
        return {"translation": read_passages(folder / "tasks", model, limit=TOKENS)}
    return {kind: read_passages(DATA / f"{kind}.txt", model, limit=TOKENS) for kind in ("prose", "code")}


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        ("openai-community/gpt2", {8: 0.0012, 5: 0.009, 4: 0.028}),
        ("google-t5/t5-small", {8: 0.0002, 5: 0.002, 4: 0.009}),
        ("openai/whisper-tiny", {8: 0.0011, 5: 0.009, 4: 0.055}),
    ],
)
def test_divergence_from_float(name, bounds, tmp_path):
    model = read_model(name, 256)
    kinds = passages(model, tmp_path)
    for bits, bound in bounds.items():
        integer = quantize(model, numbers="dynamic", weight_bits=bits)
        for kind, found in kinds.items():
            result = score_passages(model, integer, found)
            print(f"\n{name}, {bits} bits, {kind}: {result}")
            assert result.divergence <= bound
