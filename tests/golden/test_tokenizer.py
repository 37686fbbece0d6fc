import shutil

import pytest
import tokenizers
import transformers

from utgen_golden.formats.model_folder import read_model, write_model
from utgen_golden.support.errors import InputError

TEXTS = ["the cat sat", " café 😀\n\tné", "a<s>b"]
TEMPLATE = """{{ bos_token }}{% for message in messages %}
  {% generation %}[{{ message.role }}] {{ message.content | tojson }}{% endgeneration %}
{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"""


@pytest.fixture(scope="module")
def saved(checkpoint):
    """A Llama whose tokenizer has a piece for each byte, puts a start before a text, and asks to truncate."""
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        ["the cat sat"] * 3, special_tokens=["<pad>", "<s>", "</s>"], show_progress=False
    )
    pieces.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 1)]
    )
    pieces.enable_truncation(4)
    theirs = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()),
        bos_token="<s>",
        chat_template=TEMPLATE,
    )
    folder = checkpoint("llama", vocab_size=300, max_position_embeddings=64)
    theirs.save_pretrained(folder)
    return folder, theirs


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "model")


@pytest.mark.parametrize("text", TEXTS)
def test_ids_are_those_of_transformers_after_saving_too(text, saved, tmp_path):
    folder, theirs = saved
    write_model(read_model(folder), tmp_path)
    chat = theirs.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True)
    for model in (read_model(folder), read_model(tmp_path).with_context(60).with_calibration(["a"])):
        assert model.parse(text) == theirs(text).input_ids
        assert model.parse(text, chat=True) == chat.input_ids
        assert model.parse("5 6", ids=True) == [5, 6]


def test_a_stream_never_shows_half_a_character(folder):
    model = read_model(folder)
    tokens, speller = [*model.target_symbols.parse(TEXTS[1]), 299, 2], model.speller()
    parts = [speller.add(token) for token in tokens]
    assert "".join(parts) + speller.finish() == model.spell(tokens) == TEXTS[1]
    assert "😀" in parts

    half, speller = model.target_symbols.parse("a😀")[:-1], model.speller()
    assert ("".join(map(speller.add, half)), speller.finish()) == ("a", "\ufffd")


def test_a_template_among_the_settings(folder, edit_json):
    (folder / "chat_template.jinja").unlink()
    with pytest.raises(InputError, match="no chat template"):
        read_model(folder).parse("cat", chat=True)
    named = [{"name": "default", "template": "{{ bos_token }}{{ messages[0].content }}"}]
    edit_json(folder / "tokenizer_config.json", chat_template=named, bos_token={"content": "<s>"})
    model = read_model(folder)
    assert model.parse("cat", chat=True) == model.parse("cat")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('no users') }}", "no users"),
        ("{{ messages.pop() }}", "unsafe"),
        ("{% if", "fails"),
    ],
)
def test_a_failing_template_is_a_message(template, message, folder):
    (folder / "chat_template.jinja").write_text(template)
    with pytest.raises(InputError, match=message):
        read_model(folder).parse("cat", chat=True)


def test_bad_text_and_bad_files(folder):
    with pytest.raises(InputError, match="not valid UTF-8"):
        read_model(folder).parse("caf\udce9")
    (folder / "tokenizer.json").write_text('{"version"')
    with pytest.raises(InputError, match=r"tokenizer\.json is cut short"):
        read_model(folder)
    (folder / "tokenizer.json").unlink()
    model = read_model(folder)
    assert (model.tokenizer, model.parse("5 6")) == (None, [5, 6])
    with pytest.raises(InputError, match="no tokenizer"):
        model.parse("cat", chat=True)
