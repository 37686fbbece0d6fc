"""Tiny encoders and a tiny speech model against transformers, and their files."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
import transformers

from utgen_golden.formats import integer_file
from utgen_golden.formats.model_folder import read_model
from utgen_golden.formats.sound import decode_sound, read_sound
from utgen_golden.model.mel import log_mel_pieces
from utgen_golden.model.sources import speech_source
from utgen_golden.passes.pipeline import quantize
from utgen_golden.support.errors import InputError

IDS = [3, 7, 9, 33, 4, 5, 40, 2]
FRAMES = np.random.default_rng(0).uniform(-1, 1, (20, 10))


@pytest.fixture(scope="module")
def whisper(checkpoint):
    return checkpoint("whisper")


def test_a_classifier_is_that_of_transformers(checkpoint, transformers_model, encoder_family):
    ours = read_model(checkpoint(encoder_family, num_labels=3))
    theirs = transformers_model(encoder_family, num_labels=3)
    wanted = theirs(torch.tensor([IDS])).logits
    assert ours.forward(IDS, [0]).logits == pytest.approx(wanted.numpy(), abs=1e-5)
    integer = quantize(ours, [], "dynamic")
    [reply] = integer.decode([IDS])
    assert reply.vector == pytest.approx(wanted.softmax(1)[0].tolist(), abs=0.02)
    assert reply.tokens == [wanted.argmax()]


def test_without_a_head_it_gives_the_mean(checkpoint, transformers_model, encoder_family):
    wanted = transformers_model(encoder_family)(torch.tensor([IDS])).last_hidden_state[0].mean(0)
    assert read_model(checkpoint(encoder_family)).decode(IDS).vector == pytest.approx(
        wanted.tolist(), abs=1e-5
    )


@pytest.mark.parametrize("mode", ["mean", "cls"])
def test_sentence_transformers_files_set_the_pooling(embedder, transformers_model, tmp_path, mode):
    folder = shutil.copytree(embedder, tmp_path / "model")
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({"pooling_mode": mode}))
    states = transformers_model("bert")(torch.tensor([IDS])).last_hidden_state[0]
    wanted = torch.nn.functional.normalize(states.mean(0) if mode == "mean" else states[0], dim=0).tolist()
    ours = read_model(folder)
    assert ours.decode(IDS).vector == pytest.approx(wanted, abs=1e-5)
    stored = integer_file.from_bytes(integer_file.to_bytes(quantize(ours, [], "dynamic")))
    assert stored.decode([IDS])[0].vector == pytest.approx(wanted, abs=0.005)


def test_a_list_of_words_is_a_tokenizer(embedder):
    text, theirs = "The cats sat, CAFÉ 猫 matt.", transformers.AutoTokenizer.from_pretrained(embedder)
    assert read_model(embedder).parse(text) == theirs(text).input_ids
    cut = theirs(text * 3, truncation=True, max_length=16).input_ids
    assert read_model(embedder).parse_within(text * 3, False) == (cut, True)


@pytest.mark.parametrize(
    ("file", "keys", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pools by 'mean_tokens and max_tokens'"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("config.json", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("config.json", {"architectures": ["BertForSequenceClassification"], "num_labels": 1}, "one label"),
    ],
)
def test_what_is_not_computed_is_refused(embedder, edit_json, tmp_path, file, keys, message):
    folder = shutil.copytree(embedder, tmp_path / "model")
    edit_json(folder / file, **keys)
    with pytest.raises(InputError, match=message):
        read_model(folder)


@pytest.mark.parametrize("language", [None, "de"])
def test_whisper_gives_the_logits_and_tokens_of_transformers(whisper, language):
    ours = read_model(whisper)
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained(whisper).requires_grad_(False)
    frames = torch.tensor(FRAMES.T[None], dtype=torch.float32)
    source = speech_source(FRAMES, 35 if language else 0, rounded=False)
    wanted = theirs.generate(frames, language=language, max_length=9, return_dict_in_generate=True).sequences
    tokens = ours.decode(source).tokens
    assert tokens[: wanted.shape[1] - 1] == wanted[0, 1:].tolist()
    logits = theirs(frames, decoder_input_ids=wanted[:, :-1]).logits[0].numpy()
    assert ours.forward(source, wanted[0, :-1].tolist()).logits == pytest.approx(logits, abs=1e-4)
    integer = quantize(ours, [], "dynamic").forward(speech_source(FRAMES), wanted[0, :-1].tolist())
    error = integer.logits - logits  # What all of a position's logits share changes nothing.
    assert np.ptp(error, axis=1).max() < 0.05 * np.abs(logits).max()


def test_frames_are_those_of_transformers(whisper, clip):
    sound = read_sound(clip(), 16000)
    [frames] = log_mel_pieces(read_model(whisper).options, sound)
    wanted = transformers.WhisperFeatureExtractor(10)(sound, sampling_rate=16000, max_length=3200)
    assert frames == pytest.approx(wanted.input_features[0].T, abs=1e-4)


@pytest.mark.parametrize(
    "kind",
    [
        {"rate": 8000},
        {"rate": 44100, "channels": 2, "subtype": "PCM_24"},
        {"rate": 48000, "subtype": "FLOAT"},
        {"name": "clip.flac", "channels": 2},
        {"name": "clip.mp3", "rate": 44100},
    ],
    ids=str,
)
def test_every_kind_of_file_gives_the_same_sound(clip, kind):
    found, wanted = (read_sound(path, 16000) for path in (clip(0.5, **kind), clip(0.5)))
    assert found[200:7800] == pytest.approx(wanted[200:7800], abs=0.03)


def test_a_flac_file_need_not_tell_its_length(clip):
    file = clip(0.5, "clip.flac")
    wanted, data = read_sound(file, 16000), file.read_bytes()
    file.write_bytes(data[:22] + bytes(4) + data[26:])
    assert np.array_equal(read_sound(file, 16000), wanted)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("unclosed.wav", lambda data: data[:40] + bytes(4) + data[44:]),
        ("streamed.mp3", lambda data: data.replace(b"Xing", b"    ")),
        ("joined.mp3", lambda data: 2 * data),
        ("joined.ogg", lambda data: data + data.replace(data[14:18], b"next")),
    ],
)
def test_no_sound_is_dropped_in_silence(clip, name, change):
    file = clip(4, name, 44100)
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(InputError, match="less sound than it holds"):
        read_sound(file, 16000)


def test_a_long_sound_is_cut_in_a_pause(whisper):
    options, sound = read_model(whisper).options, np.ones(5000, np.float32)
    sound[2700:3100] = 0
    first, second = log_mel_pieces(options, sound)
    assert first[-1].max() == first.min(), "The first piece ends before the sound begins again"
    assert second[4].max() > second.min()


def test_a_bad_sound_file_is_refused(clip, tmp_path):
    (tmp_path / "text.wav").write_text("RIFF, but no more")
    soundfile.write(tmp_path / "nan.wav", [0, np.nan], 16000, "FLOAT")
    soundfile.write(tmp_path / "loud.wav", [[3e38, 3e38]], 16000, "FLOAT")
    messages = {
        "text.wav": "not sound",
        "nan.wav": "not finite",
        "loud.wav": "full scale",
        "none": "cannot read",
    }
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            read_sound(tmp_path / name, 16000)
    with clip(61, rate=1000).open("rb") as file, pytest.raises(InputError, match="longer than the limit"):
        decode_sound(file, 16000, 60)
