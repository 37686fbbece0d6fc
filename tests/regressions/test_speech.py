"""Real encoders and speech models: against transformers, against float, and whole inputs through the RTL.

With `-s`, this prints the manual's figures. The recordings are those of Debian's pocketsphinx-testdata.
"""

import random
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers

import utgen
from utgen.cores.recordings import recordings
from utgen_golden.formats.model_folder import read_model

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
WHISPERS = ["openai/whisper-tiny", "openai/whisper-base"]
WIDE = {"lanes": 256, "slots": 16, "bus_bits": 256}
ROOT = Path(__file__).parents[2]
LIBRIVOX = Path("/usr/share/pocketsphinx/test/data/librivox")


@pytest.fixture(scope="module")
def spoken():
    """The words of each recording."""
    assert LIBRIVOX.is_dir(), "Install Debian's pocketsphinx-testdata."
    lines = re.findall(r"<s> (.*) </s> \((.*)\)", (LIBRIVOX / "transcription").read_text())
    return {LIBRIVOX / f"{name}.wav": words for words, name in lines}


@pytest.fixture(scope="module")
def sentences():
    """Opinions, questions and odd strings, the sentences of a story, and some of a licence's."""

    def split(path):
        return re.split(r"(?<=[.?]) ", " ".join(path.read_text().split()))

    data = ROOT / "tests" / "data"
    found = dict.fromkeys([*(data / "sentences.txt").read_text().splitlines(), *split(data / "prose.txt")])
    legal = [sentence for sentence in dict.fromkeys(split(ROOT / "LICENSE")) if len(sentence) > 30]
    return [*found, *random.Random(0).sample(legal, 500 - len(found))]


def relative_error(found, wanted):
    return np.abs(np.asarray(found) - wanted.numpy()).max() / wanted.abs().max().item()


@pytest.mark.parametrize("name", [MINILM, SST2])
def test_an_encoders_ids_and_outputs_are_those_of_transformers(name, sentences):
    ours, tokenizer = read_model(name), transformers.AutoTokenizer.from_pretrained(name)
    assert [ours.source_symbols.parse(text) for text in sentences] == tokenizer(sentences).input_ids
    kind = transformers.AutoModel if name == MINILM else transformers.AutoModelForSequenceClassification
    theirs = kind.from_pretrained(name).requires_grad_(False)
    errors = []
    for text in sentences[::50]:
        output = theirs(**tokenizer(text, return_tensors="pt"))
        forward = ours.forward(ours.parse(text), [0])
        if name == MINILM:
            wanted = torch.nn.functional.normalize(output.last_hidden_state.mean(1))
            errors.append(relative_error(forward.vector, wanted))
        else:
            errors.append(relative_error(forward.logits, output.logits))
    print(f"\n{name}: error {max(errors):.1e}")
    assert max(errors) < 1e-4


@pytest.mark.parametrize("name", WHISPERS)
def test_a_speech_models_frames_logits_and_tokens_are_those_of_transformers(name, spoken):
    ours, path = read_model(name), min(spoken)
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained(name).requires_grad_(False)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(name)
    frames = extractor(soundfile.read(path)[0], sampling_rate=16000, return_tensors="pt").input_features
    [source] = recordings(ours, [path])[0].sources(rounded=False)
    tokens = ours.decode(source).tokens
    target = ours.decoder_input(tokens[:-1])
    wanted = theirs(frames, decoder_input_ids=torch.tensor([target])).logits[0]
    error = relative_error(ours.forward(source, target).logits, wanted)
    print(f"\n{name}: error {error:.1e}")
    assert error < 1e-4
    assert theirs.generate(frames, return_dict_in_generate=True).sequences[0, 1:].tolist() == tokens


@pytest.mark.parametrize("name", [MINILM, SST2])
def test_integers_follow_float_on_500_sentences(name, sentences, tmp_path):
    (tmp_path / "texts").write_text("\n".join(sentences))
    result = utgen.evaluate(name, text=tmp_path / "texts")
    print(f"\n{name}: {result}")
    assert result.inputs == 500
    assert result.least_cosine >= 0.999 if name == MINILM else result.agreement >= 0.99


@pytest.mark.parametrize("name", WHISPERS)
def test_integers_follow_float_on_recordings(name, spoken, tmp_path):
    (tmp_path / "pairs").write_text("".join(f"{path}\t{words}\n" for path, words in spoken.items()))
    result = utgen.evaluate(name, tmp_path / "pairs")
    print(f"\n{name}: {result}")
    assert result.agreement >= 0.98
    assert result.word_error_rate <= result.float_word_error_rate + 0.01


def test_a_whole_sentence_through_the_rtl():
    """The simulator fails unless every element is the integer model's."""
    text = "An FPGA is a chip whose logic can be changed after it is made."
    [result] = utgen.embed(MINILM, text, on="verilator")
    print(f"\n{len(result.input_ids)} ids take {result.cycles:,} cycles")
    assert np.dot(result.vector, utgen.embed(MINILM, text, on="float")[0].vector) > 0.999


def test_a_whole_recording_through_the_rtl(spoken, tmp_path):
    """The simulator fails unless every token and probability is the integer model's."""
    path = min(spoken, key=lambda path: path.stat().st_size)
    [result] = utgen.decode(utgen.generate(WHISPERS[0], tmp_path / "core", **WIDE), path, on="verilator")
    print(f"\n{result.text!r}: {len(result.tokens)} tokens take {result.cycles:,} cycles")
    assert (result.language, result.finish) == ("en", "end")
    assert result.text.lower().split()[:3] == spoken[path].split()[:3]
