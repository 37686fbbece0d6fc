"""Between text and ids for a published model, by its `tokenizer.json` and its chat template."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import tokenizers

from utgen_golden.model.chat import Message, render
from utgen_golden.model.symbols import Symbols
from utgen_golden.model.tokenizer_settings import SETTINGS_FILE, SETTINGS_FILES, TokenizerSettings
from utgen_golden.support.errors import InputError

TOKENIZER_FILE = "tokenizer.json"
# The first that there is overrules the other, and any template in the settings.
TEMPLATE_FILES = ("additional_chat_templates/default.jinja", "chat_template.jinja")
TOKENIZER_FILES = (TOKENIZER_FILE, *TEMPLATE_FILES, *SETTINGS_FILES)

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")  # SentencePiece's, for a character that has no piece
_STRAY_SPACES = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
_UNDECIDED_SPACE = re.compile(r" [ 'nrv]*\Z")  # What follows may still make one of those of it.


class Tokenizer:
    """`files` holds the text of those of `TOKENIZER_FILES` that the model has."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = dict(files)
        name = TOKENIZER_FILE
        try:
            self._pieces = tokenizers.Tokenizer.from_str(files[name])
            name = f"{SETTINGS_FILE}, or a list of tokens beside it,"
            self._settings = TokenizerSettings(files)
            self._settings.apply(self._pieces)
        except InputError:
            raise
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"{name} is cut short or damaged ({error!s:.200})") from None
        self._cleans_up = self._settings.cleans_up_spaces(self._pieces)
        self._added = self._pieces.get_added_tokens_decoder()

    def encode(self, text: str, *, framed: bool = True) -> list[int]:
        """`framed` adds what the tokenizer puts around an input, such as Llama's start or T5's end."""
        if re.search("[\ud800-\udfff]", text):
            raise InputError("the text is not valid UTF-8")
        try:
            return list(self._pieces.encode(text, add_special_tokens=framed).ids)
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"the tokenizer cannot take the text ({error!s:.200})") from None

    def encode_within(self, text: str, most: int) -> tuple[list[int], bool]:
        """At most so many ids, of which the frame stays whole; and whether the text was cut for that."""
        ids = self.encode(text)
        if len(ids) <= most:
            return ids, False
        framed = self._pieces.encode("a").sequence_ids
        closing = framed[::-1].index(0) if 0 in framed else 0
        return [*ids[: max(most - closing, 0)], *ids[len(ids) - closing :]], True

    def decode(self, ids: Iterable[int], *, special: bool = False) -> str:
        """Special tokens are left out unless asked for. Half a character becomes U+FFFD."""
        return self._cleaned(self._joined(ids, special=special))

    def settled(self, ids: Sequence[int]) -> str:
        """As much of `decode`'s text as no later id can change."""
        end = len(ids)
        while end and self._continues_bytes(ids[end - 1]):  # One stray byte spoils its whole run.
            end -= 1
        text = self._joined(ids[:end]).rstrip("\ufffd")
        return self._cleaned(_UNDECIDED_SPACE.sub("", text)) if self._cleans_up else text

    def piece_bytes(self, ids: Iterable[int]) -> list[bytes]:
        """What each id adds to a text in UTF-8, which may be only part of a character."""
        # A tokenizer drops the space before a text's first word, so each piece is spelt after another.
        before = self.encode("a", framed=False)
        opening = self._joined(before, special=True)
        alphabet = _byte_alphabet()

        def bytes_of(id_: int) -> bytes:
            text = self._joined([*before, id_], special=True).removeprefix(opening)
            if "\ufffd" in text:
                piece = self._pieces.id_to_token(id_) or ""
                if byte := _BYTE_TOKEN.fullmatch(piece):
                    return bytes.fromhex(byte[1])
                if alphabet.keys() >= set(piece):
                    return bytes(alphabet[letter] for letter in piece)
            return text.encode()

        return [bytes_of(id_) for id_ in ids]

    def chat(self, messages: str | Sequence[Message]) -> str:
        """A user's message or a conversation in the chat template, up to where the reply begins.

        It needs no more framing.
        """
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        if self._settings.keys.get("sanitize_control_tokens"):
            listed = self._settings.keys.get("chat_control_tokens") or ()
            for token in (*listed, *(added.content for added in self._added.values())):
                if any(token in message["content"] for message in messages):
                    raise InputError(
                        f"{SETTINGS_FILE} has sanitize_control_tokens, which utgen does not compute; leave "
                        f"{token} out of the message"
                    )
        return self._render(messages, prompt=True)

    def ends_of_turn(self) -> list[int]:
        """The tokenizer's end token, and the special token that the template puts after a reply."""
        ends = [self._settings.named["eos_token"].content] if "eos_token" in self._settings.named else []
        reply = "\0reply\0"
        with suppress(InputError):  # A template need not take a reply.
            turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": reply}]
            after = self._render(turns, prompt=False).partition(reply)[2].lstrip()
            ends += [
                token.content
                for token in self._added.values()
                if token.special and after.startswith(token.content)
            ]
        return [id_ for id_ in map(self._pieces.token_to_id, ends) if id_ is not None]

    def _render(self, messages: Sequence[Message], *, prompt: bool) -> str:
        tokens = {name: token.content for name, token in self._settings.named.items()}
        return render(self._template(), messages, tokens, prompt=prompt)

    def _template(self) -> str:
        for name in TEMPLATE_FILES:
            if name in self.files:
                return self.files[name]
        match self._settings.keys.get("chat_template"):
            case str(template) | {"default": str(template)} if template:
                return template
            case list(templates):
                for named in templates:
                    if isinstance(named, dict) and named.get("name") == "default":
                        return str(named.get("template"))
        raise InputError(
            "the model has no chat template, or none named default; take its instruct version, or give "
            "it plain text with `utgen decode`, without --chat"
        )

    def _joined(self, ids: Iterable[int], *, special: bool = False) -> str:
        return str(self._pieces.decode([int(id_) for id_ in ids], skip_special_tokens=not special))

    def _cleaned(self, text: str) -> str:
        if self._cleans_up:
            for stray in _STRAY_SPACES:
                text = text.replace(stray, stray.strip())
        return text

    def _continues_bytes(self, id_: int) -> bool:
        """A byte token, or one that has no text and so does not part the bytes around it."""
        piece = self._pieces.id_to_token(id_)
        is_special = id_ in self._added and self._added[id_].special
        return piece is None or is_special or _BYTE_TOKEN.fullmatch(piece) is not None


def _byte_alphabet() -> dict[str, int]:
    """In byte-level BPE a visible Latin-1 letter is its own byte, and later letters stand for the rest."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    visible = [ord(letter) for letter in letters if ord(letter) < 256]
    return dict(zip(letters, [*visible, *sorted(set(range(256)) - set(visible))], strict=True))


class Pieces(Symbols):
    """One side's vocabulary, through a tokenizer. An input is `framed`, and a reply is not."""

    def __init__(self, size: int, tokenizer: Tokenizer, *, framed: bool) -> None:
        super().__init__(size)
        self._tokenizer = tokenizer
        self._framed = framed

    def parse(self, text: str, ids: bool = False) -> list[int]:
        return super().parse(text, ids) if ids else self._tokenizer.encode(text, framed=self._framed)

    def spell(self, ids: Iterable[int]) -> str:
        return self._tokenizer.decode(ids)

    def settled(self, ids: Sequence[int]) -> str:
        return self._tokenizer.settled(ids)

    def name(self, id_: int) -> str:
        return self._tokenizer.decode([id_], special=True)

    def names_in_utf8(self) -> list[bytes]:
        return self._tokenizer.piece_bytes(range(self.size))


class Frames(Symbols):
    """A speech model's source. It has no text."""

    def __init__(self, size: int, bands: int) -> None:
        super().__init__(size)
        self._bands = bands

    def parse(self, text: str, ids: bool = False) -> list[int]:
        raise InputError(
            "the model takes speech, and neither text nor ids; give a sound file to `utgen decode`"
        )

    def spell(self, ids: Iterable[int]) -> str:
        return f"({(len(list(ids)) - 1) // self._bands:,} frames)"

    def names_in_utf8(self) -> list[bytes]:
        return [b""]


class UnreadPieces(Symbols):
    """The vocabulary of a model whose tokenizer is only in `file`. Its text must not pass for ids."""

    def __init__(self, size: int, file: str) -> None:
        super().__init__(size)
        self._file = file

    def parse(self, text: str, ids: bool = False) -> list[int]:
        if not ids:
            raise InputError(
                f"the model's tokenizer is in {self._file}, and utgen reads only {TOKENIZER_FILE}; give "
                "--ids, or write that file into the model's folder with transformers: "
                "AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)"
            )
        return super().parse(text, ids)
