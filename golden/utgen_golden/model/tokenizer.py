"""Between text and ids for a published model, by its `tokenizer.json` and its chat template."""

import json
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NoReturn

import jinja2.sandbox
import tokenizers

from utgen_golden.model.symbols import Symbols
from utgen_support.errors import InputError

TOKENIZER_FILE = "tokenizer.json"
TEMPLATE_FILE = "chat_template.jinja"
SETTINGS_FILES = ("special_tokens_map.json", "tokenizer_config.json")  # The later overrules the earlier.
TOKENIZER_FILES = (TOKENIZER_FILE, TEMPLATE_FILE, *SETTINGS_FILES)


class Tokenizer:
    """`files` holds the text of those of `TOKENIZER_FILES` that the model has."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.files = dict(files)
        self._settings: dict[str, Any] = {}
        name = TOKENIZER_FILE
        try:
            self._pieces = tokenizers.Tokenizer.from_str(files[name])
            for name in SETTINGS_FILES:
                self._settings |= json.loads(files.get(name, "{}"))
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"{name} is cut short or damaged ({error!s:.200})") from None
        # Neither may happen in silence, though the file may ask for both.
        self._pieces.no_truncation()
        self._pieces.no_padding()

    def encode(self, text: str, *, framed: bool = True) -> list[int]:
        """`framed` adds what the tokenizer puts around an input, such as Llama's start or T5's end."""
        if re.search("[\ud800-\udfff]", text):
            raise InputError("the text is not valid UTF-8")
        return list(self._pieces.encode(text, add_special_tokens=framed).ids)

    def decode(self, ids: Iterable[int], *, special: bool = False) -> str:
        """Special tokens are left out unless asked for. Half a character becomes U+FFFD."""
        return str(self._pieces.decode([int(id_) for id_ in ids], skip_special_tokens=not special))

    def chat(self, message: str) -> str:
        """A user's message in the chat template, up to where the reply begins. It needs no more framing."""
        template = self.files.get(TEMPLATE_FILE) or self._settings.get("chat_template")
        if isinstance(template, list):
            template = next((each["template"] for each in template if each["name"] == "default"), None)
        if not template:
            raise InputError("the model has no chat template; leave out --chat, or take its instruct version")
        tokens = {
            key: value.get("content") if isinstance(value, dict) else value
            for key, value in self._settings.items()
            if key.endswith("_token") and value is not None
        }
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.globals |= {"raise_exception": _fail, "strftime_now": datetime.now().strftime}
        sandbox.filters["tojson"] = lambda value, **how: json.dumps(value, **{"ensure_ascii": False} | how)
        try:
            # transformers has a tag of its own around the assistant's words, which matters only in training.
            plain = re.sub(r"(\{%-?\s*)generation\b", r"\1if true", template).replace(
                "endgeneration", "endif"
            )
            return sandbox.from_string(plain).render(
                messages=[{"role": "user", "content": message}],
                add_generation_prompt=True,
                tools=None,
                documents=None,
                **tokens,
            )
        except Exception as error:  # A template is a program, and can fail in any way.
            raise InputError(f"the model's chat template fails: {error!s:.200}") from None


class Pieces(Symbols):
    """One side's vocabulary, through a tokenizer. An input is `framed`, and a reply is not."""

    def __init__(self, size: int, tokenizer: Tokenizer, *, framed: bool) -> None:
        super().__init__(size)
        self._tokenizer, self._framed = tokenizer, framed

    def parse(self, text: str, ids: bool = False) -> list[int]:
        return super().parse(text, ids) if ids else self._tokenizer.encode(text, framed=self._framed)

    def spell(self, ids: Iterable[int]) -> str:
        return self._tokenizer.decode(ids)

    def name(self, id_: int) -> str:
        return self._tokenizer.decode([id_], special=True)


def _fail(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
