"""`embed`, `classify`, and the other commands with an encoder or a speech model."""

import numpy as np
import openai
import pytest

import utgen
from utgen.cli import main
from utgen.runtime.scoring import _words

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def models(checkpoint, embedder):
    classifier = checkpoint("distilbert", num_labels=2, id2label={0: "no", 1: "yes"})
    return {"embedder": embedder, "classifier": classifier, "whisper": checkpoint("whisper")}


def test_embed_gives_unit_vectors_and_says_what_it_cut(command, embedder):
    short, long = command("embed", embedder, "the cat", "the cat sat " * 9)["results"]
    assert (short["input_ids"], short["truncated"], long["truncated"]) == ([2, 5, 6, 3], False, True)
    [exact] = utgen.embed(embedder, "the cat", on="float")
    assert np.dot(short["vector"], exact.vector) == pytest.approx(1, abs=0.002)


def test_classify_names_the_label(command, models):
    [result] = command("classify", models["classifier"], "--ids", "1 9 2")["results"]
    assert result["label"] == ["no", "yes"][np.argmax(result["probabilities"])]
    assert sum(result["probabilities"]) == pytest.approx(1)


def test_decode_takes_sound_of_any_length_in_any_language(command, models, clip):
    sounds = clip(), clip(0.5), clip(0)
    short, long, _ = command("decode", models["whisper"], *sounds, "--language", "fr")["results"]
    assert (short["language"], len(short["encoder_steps"]), len(long["encoder_steps"])) == ("fr", 10, 30)
    [cut] = utgen.decode(models["whisper"], sounds[1], max_tokens=1)
    assert (len(cut.tokens), cut.finish) == (1, "limit")
    assert cut.language in ("en", "de", "fr")


def test_evaluate_compares_with_float(command, models, clip, tmp_path):
    (tmp_path / "texts").write_text("5 6 7\n8 9\n")
    scoring = "--text", tmp_path / "texts", "--ids"
    assert 0.999 < command("evaluate", models["embedder"], *scoring)["least_cosine"] < 1
    assert command("evaluate", models["classifier"], *scoring)["agreement"] == 1
    sound = clip()
    [heard] = utgen.decode(models["whisper"], sound, on="float")
    (pairs := sound.with_name("pairs")).write_text(f"{sound.name}\t{heard.text} more\n")
    result = command("evaluate", models["whisper"], pairs)
    assert result["float_word_error_rate"] == 1 / result["words"]
    assert result["agreement"] == 1


def test_a_word_is_the_same_however_its_accents_are_saved():
    assert _words("Cafe\u0301\u00a0L\u2019ÉTÉ!") == _words("café l'été") == ["café", "l'été"]


@pytest.mark.parametrize("kind", ["embedder", "classifier", "whisper"])
def test_info_gives_a_cost(command, models, kind):
    assert command("info", models[kind], "--lanes", 16)["cycles_to_first_token"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("decode embedder a", "utgen embed"),
        ("chat whisper", "utgen decode"),
        ("embed classifier 1 --ids", "utgen classify"),
        ("classify embedder a", "utgen embed"),
        ("decode whisper hello", "give a sound file"),
        ("decode whisper CLIP --language xx", "de, en, fr"),
        ("info whisper --memory chip", "external"),
    ],
)
def test_a_misuse_names_the_cure(models, clip, capsys, words, message):
    assert main([str({**models, "CLIP": clip()}.get(word, word)) for word in words.split()]) == 2
    assert message in capsys.readouterr().err


def test_serve_gives_embeddings(serving, embedder):
    texts = ["the cat", "sat"]
    with serving(embedder) as client:
        name = client.models.list().data[0].id
        found = client.embeddings.create(model=name, input=texts)
        with pytest.raises(openai.BadRequestError, match="24 dimensions"):
            client.embeddings.create(model=name, input="a", dimensions=3)
        with pytest.raises(openai.NotFoundError, match="/v1/embeddings"):
            client.chat.completions.create(model=name, messages=[{"role": "user", "content": "a"}])
    assert [each.embedding for each in found.data] == [
        pytest.approx(each.vector) for each in utgen.embed(embedder, texts)
    ]
    assert found.usage.prompt_tokens == 7


def test_serve_transcribes(serving, models, clip):
    sound = clip(0.3)
    with serving(models["whisper"]) as client:
        options = {"model": client.models.list().data[0].id, "language": "de"}
        found = client.audio.transcriptions.create(file=sound, **options)
        with pytest.raises(openai.BadRequestError, match="not sound"):
            client.audio.transcriptions.create(file=b"hello", **options)
    assert found.text == utgen.decode(models["whisper"], sound, language="de")[0].text
