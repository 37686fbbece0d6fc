"""The symbols' names, as a C program prints them."""

import subprocess

import pytest
import tokenizers
import transformers

import utgen
from utgen.integration.symbols import symbols_text
from utgen_tb.tools import toolchain

TEXT = 'é the 😀 "??/\n'


@pytest.fixture
def printed(loadable, tmp_path):
    """`printed(file, array, ids)` compiles a file of symbols, and prints those ids' names."""

    def run(file, array, ids):
        calls = "".join(f"fputs(alpha_{array}[{id_}], stdout);" for id_ in ids)
        (tmp_path / "main.c").write_text(
            f'#include <stdio.h>\n#include "alpha.h"\nint main(void) {{ {calls} }}\n'
        )
        compiler = toolchain.companion(toolchain.find("verilator").path, "c++")
        toolchain.check(
            [compiler, "-x", "c", "-std=c99", "-I.", "-I", loadable / "driver", "main.c", file, "-o", "main"],
            tmp_path,
        )
        return subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout.decode()

    return run


def byte_level():
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    return transformers.GPT2Tokenizer(
        {piece: id_ for id_, piece in enumerate([*letters, "©Ġ"])}, [("©", "Ġ")]
    )


def byte_fallback():
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "t", "▁t"]
    vocabulary = {piece: id_ for id_, piece in enumerate(pieces)}
    return transformers.LlamaTokenizer(vocabulary, [("▁", "t")], add_prefix_space=False)


@pytest.mark.parametrize("tokenizer", [byte_level, byte_fallback])
def test_byte_tokens_are_their_bytes(tokenizer, checkpoint, printed, tmp_path):
    folder = checkpoint("llama", vocab_size=270)
    tokenizer().save_pretrained(folder)
    model = utgen.load(folder)
    (tmp_path / "alpha.h").write_text("extern const char *const alpha_symbols[];\n")
    (tmp_path / "names.c").write_text(symbols_text(model, "alpha"))
    assert printed("names.c", "symbols", model.target_symbols.parse(TEXT)) == TEXT


def test_an_image_comes_with_its_own_symbols(loadable, speller, printed, tmp_path):
    assert printed(loadable / "driver" / "alpha_symbols.c", "source_symbols", range(6)) == "abcde'"
    for letters in ("uvwxyé", "abcde'"):  # The weights are the core's own, and only the names differ.
        packed = utgen.pack(speller(2, letters=letters), loadable, tmp_path / "other.bin")
        assert packed.symbols == tmp_path / "other_symbols.c"
        assert printed(packed.symbols, "source_symbols", range(6)) == letters


def test_symbols_never_replace_a_users_file_or_the_cores(loadable, speller, tmp_path):
    (mine := tmp_path / "other_symbols.c").write_text("mine")
    for image in (tmp_path / "other.bin", loadable / "driver" / "alpha.bin"):
        with pytest.raises(utgen.InputError, match=r"_symbols\.c exists"):
            utgen.pack(speller(3), loadable, image)
        assert not image.exists()
    assert mine.read_text() == "mine"
    with pytest.raises(utgen.InputError, match="its own file"):
        utgen.pack(speller(3), loadable, tmp_path / "new.bin", vectors=tmp_path / "new_symbols.c")
