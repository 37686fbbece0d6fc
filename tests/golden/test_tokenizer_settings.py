"""The files beside `tokenizer.json`, for each class of tokenizer, against transformers on the same folder."""

import json
import random
import shutil

import pytest
import tokenizers
import transformers
from tokenizers import pre_tokenizers

from utgen_golden.formats.model_folder import read_model, write_model
from utgen_golden.support.errors import InputError

SPECIAL = ["<unk>", "<s>", "</s>", "<pad>", "<|endoftext|>"]
PIECES = ["▁", *"thecasnvrm'.,?<>/", "▁t", "he", "▁the", "at"]
TEXTS = ["the cat", " the<new>cat <new> sat", "a</s>the<|endoftext|>", "<tool>he", "<TOOL> ca n't , ' s ."]
TEMPLATE = """{{ bos_token }}|{{ messages[0].content }}|{{ eos_token }}
{{ pad_token }}|{{ unk_token }}|{{ tool_token }}"""
KINDS = {
    "gpt2": ("gpt2", None),
    "qwen2": ("qwen2", "LlamaTokenizer"),
    "llama": ("llama", "LlamaTokenizerFast"),
    "plain": ("llama", "PreTrainedTokenizerFast"),
    "t5": ("t5", None),
    "gemma": ("gemma3_text", None),
    "mistral": ("mistral", "LlamaTokenizer"),
    "phi3": ("phi3", "LlamaTokenizer"),
}


def build(kind):
    """Each class's own rules for splitting, so that only the settings can make a difference."""
    if kind == "t5":
        return transformers.T5Tokenizer(
            [(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", *PIECES]], extra_ids=0
        )
    if kind in ("llama", "gemma", "mistral", "phi3"):
        pieces = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), *PIECES]
        merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("a", "t")]
        made = transformers.GemmaTokenizer if kind == "gemma" else transformers.LlamaTokenizer
        return made({piece: id_ for id_, piece in enumerate(pieces)}, merges)
    pieces = [*SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġt", "he", "Ġthe"]
    made = transformers.Qwen2Tokenizer if kind == "qwen2" else transformers.GPT2Tokenizer
    return made({piece: id_ for id_, piece in enumerate(pieces)}, [("Ġ", "t"), ("h", "e"), ("Ġt", "he")])


@pytest.fixture(scope="module")
def originals(checkpoint):
    folders = {}
    for kind, (family, _) in KINDS.items():
        folders[kind] = checkpoint(family, vocab_size=320)
        build(kind).backend_tokenizer.save(str(folders[kind] / "tokenizer.json"))
    return folders


@pytest.fixture
def written(originals, tmp_path):
    """`written(kind, settings, **files)` is a checkpoint with those JSON files."""

    def write(kind, settings, **files):
        folder = shutil.copytree(originals[kind], tmp_path / kind)
        declared = {"tokenizer_class": KINDS[kind][1]} if KINDS[kind][1] else {}
        files["tokenizer_config"] = {"chat_template": TEMPLATE, "extra_ids": 0} | declared | settings
        for name, keys in files.items():
            (folder / f"{name}.json").write_text(json.dumps(keys))
        return folder

    return write


def listed(folder, *tokens):
    """`added_tokens_decoder`: the file's own added tokens, and then these."""
    own = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    added = {id_: token.__getstate__() for id_, token in own.get_added_tokens_decoder().items()}
    return added | dict(enumerate(tokens, own.get_vocab_size()))


def assert_same(folder):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    write_model(read_model(folder), folder.with_name("saved"))
    for model in (read_model(folder), read_model(folder.with_name("saved"))):
        for text in TEXTS:
            ids = theirs(text).input_ids
            assert model.source_symbols.parse(text) == ids, text
            assert model.target_symbols.spell(ids) == theirs.decode(ids, skip_special_tokens=True), text
        chat = [{"role": "user", "content": "the"}]
        assert model.tokenizer.chat("the") == theirs.apply_chat_template(chat, tokenize=False)
        assert model.parse("the", chat=True) == theirs.apply_chat_template(chat).input_ids


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("settings", "files"),
    [
        ({}, {}),
        ({"add_prefix_space": True}, {}),
        ({"add_prefix_space": False}, {}),
        ({"split_special_tokens": True}, {}),
        ({"add_bos_token": True, "add_eos_token": True, "bos_token": "<s>"}, {}),
        ({"clean_up_tokenization_spaces": True}, {}),
        (
            {
                "clean_up_tokenization_spaces": True,
                "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output": True,
            },
            {},
        ),
        ({"pad_token": "<new>", "bos_token": None, "tool_token": "<tool>"}, {}),
        ({"additional_special_tokens": ["<new>", "<tool>"]}, {}),
        ({"extra_special_tokens": {"tool_token": "<tool>"}}, {}),
        ({}, {"added_tokens": {"<new>": 301, "<tool>": 300}}),
        ({"eos_token": "<s>"}, {"special_tokens_map": {"eos_token": {"content": "<new>", "lstrip": True}}}),
        ({}, {"special_tokens_map": {"bos_token": "<s>", "additional_special_tokens": ["<new>"]}}),
    ],
)
def test_ids_text_and_chat_are_those_of_transformers(kind, settings, files, written):
    assert_same(written(kind, settings, **files))


@pytest.mark.parametrize("kind", KINDS)
def test_settings_that_list_the_added_tokens_overrule_the_older_files(kind, written, originals):
    added = listed(
        originals[kind], {"content": "<new>", "rstrip": True}, {"content": "<tool>", "special": True}
    )
    older = {"special_tokens_map": {"bos_token": "</s>"}, "added_tokens": {"<TOOL>": 310}}
    assert_same(written(kind, {"added_tokens_decoder": added}, **older))


def test_a_prefix_space_is_taken_from_a_file_of_llama_2s_form(written):
    folder = written("llama", {"add_prefix_space": False})
    pieces = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    steps = [tokenizers.normalizers.Prepend("▁"), tokenizers.normalizers.Replace(" ", "▁")]
    pieces.normalizer, pieces.pre_tokenizer = tokenizers.normalizers.Sequence(steps), None
    pieces.save(str(folder / "tokenizer.json"))
    assert_same(folder)


NAMED = {"tool_use": "tools", "default": TEMPLATE}


@pytest.mark.parametrize(
    "templates", [NAMED, [{"name": name, "template": text} for name, text in NAMED.items()]]
)
def test_of_several_templates_the_default_is_taken(templates, written):
    assert_same(written("gpt2", {"chat_template": templates}))


def test_templates_in_a_folder_of_their_own(written):
    folder = written("gpt2", {"chat_template": "unused"})
    (folder / "additional_chat_templates").mkdir()
    for name, text in NAMED.items():
        (folder / "additional_chat_templates" / f"{name}.jinja").write_text(text)
    assert_same(folder)


@pytest.mark.parametrize("kind", ["gpt2", "llama", "t5"])
def test_a_stream_adds_up_to_the_text_of_transformers_wherever_it_stops(kind, written):
    folder = written(kind, {"clean_up_tokenization_spaces": True})
    model, theirs = read_model(folder), transformers.AutoTokenizer.from_pretrained(folder)
    ids = [
        *theirs("é😀 the ca n't ' s , ' ve . '", add_special_tokens=False).input_ids,
        theirs.unk_token_id,
        319,
    ]
    ids, draw = [id_ for id_ in ids if id_ not in model.options.decoder.ends], random.Random(0)
    replies = [ids[:length] for length in range(len(ids))] + [draw.choices(ids, k=8) for _ in range(500)]
    for reply in replies:
        speller = model.speller()
        streamed = "".join(map(speller.add, reply)) + speller.finish()
        assert streamed == model.spell(reply) == theirs.decode(reply, skip_special_tokens=True), reply


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_the_bytes_of_a_texts_pieces_are_the_text(kind, written):
    symbols = read_model(written(kind, {"add_prefix_space": False})).target_symbols
    names, text = symbols.names_in_utf8(), "".join(map(chr, range(1, 0x250))) + " the 😀\ufffd"
    assert b"".join(names[id_] for id_ in symbols.parse(text)) == text.encode()


def test_a_turn_ends_at_the_tokenizers_end_and_at_the_templates(written):
    template = "{% for message in messages %}{{ message.content }} <end>\n{% endfor %}"
    settings = {"chat_template": template, "eos_token": "<pad>", "additional_special_tokens": ["<end>"]}
    folder = written("plain", settings)
    ids = transformers.AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids(["<pad>", "<end>"])
    assert read_model(folder).options.decoder.ends == (2,)
    assert read_model(folder).for_chat().options.decoder.ends == (2, *ids)


@pytest.mark.parametrize("file", ["vocab.json", "tokenizer.model", "spiece.model"])
def test_text_never_passes_for_ids_where_the_tokenizer_is_of_another_form(file, written, tmp_path):
    folder = written("gpt2", {})
    (folder / "tokenizer.json").rename(folder / file)
    write_model(read_model(folder), tmp_path / "saved")
    for model in (read_model(folder), read_model(tmp_path / "saved")):
        with pytest.raises(InputError, match=f"tokenizer is in {file}.* give --ids"):
            model.parse("12 34")
        assert model.parse("12 34", ids=True) == [12, 34]


def test_transformers_writes_the_tokenizer_file_as_that_refusal_says(written):
    folder = written("gpt2", {})
    pieces = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    (folder / "tokenizer.json").unlink()
    pieces.model.save(str(folder))
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(folder)
    assert read_model(folder).parse("12 34") == pieces.encode("12 34").ids


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fast_tokenizer_files": ["tokenizer.4.0.json"]}, "fast_tokenizer_files"),
        ({"sanitize_control_tokens": True}, "sanitize_control_tokens"),
        ({"added_tokens_decoder": {"7": {}}}, r"tokenizer_config\.json.* damaged"),
        ({"chat_template": {"tool_use": "tools"}}, "none named default"),
    ],
)
def test_what_cannot_be_followed_is_named(settings, message, written):
    with pytest.raises(InputError, match=message):
        read_model(written("gpt2", settings)).parse("<|endoftext|>", chat=True)
