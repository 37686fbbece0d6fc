"""The files beside `tokenizer.json`, and what transformers changes in a tokenizer because of them."""

import json
from collections.abc import Mapping
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors

from utgen_golden.support.errors import InputError

SETTINGS_FILE, SPECIAL_TOKENS_FILE, ADDED_TOKENS_FILE = SETTINGS_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)

_END_OF_TEXT = "<|endoftext|>"
# Each class's own special tokens, for the names that the files leave out.
_DEFAULT_TOKENS = {
    "GemmaTokenizer": {f"{name}_token": f"<{name}>" for name in ("bos", "eos", "unk", "pad", "mask")},
    "GPT2Tokenizer": dict.fromkeys(("bos_token", "eos_token", "unk_token"), _END_OF_TEXT),
    "LlamaTokenizer": {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
    "Qwen2Tokenizer": dict.fromkeys(("eos_token", "unk_token", "pad_token"), _END_OF_TEXT),
    "T5Tokenizer": {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"},
}
_STANDARD_NAMES = [f"{name}_token" for name in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_SPACE = "▁"  # SentencePiece's


def read_keys(files: Mapping[str, str], name: str) -> dict[str, Any]:
    """An absent file has no keys."""
    try:
        return {**json.loads(files.get(name, "{}"))}
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{name} is cut short or damaged ({error!s:.200})") from None


class TokenizerSettings:
    """`named` has the special tokens by names such as "eos_token", and `keys` all the settings."""

    def __init__(self, files: Mapping[str, str]) -> None:
        keys = self.keys = read_keys(files, SETTINGS_FILE)
        # Only settings that list no added tokens are completed from the two older files.
        self._are_complete = "added_tokens_decoder" in keys
        extras = [keys.get("extra_special_tokens") or keys.get("additional_special_tokens")]
        if not self._are_complete:
            older = read_keys(files, SPECIAL_TOKENS_FILE)
            extras.append(
                older.get("extra_special_tokens") or extras[0] or older.get("additional_special_tokens")
            )
            keys |= older
        self._kind = str(keys.get("tokenizer_class")).removesuffix("Fast")

        named = dict.fromkeys(_STANDARD_NAMES) | _DEFAULT_TOKENS.get(self._kind, {})
        named |= {name: token for name, token in keys.items() if name.endswith("_token")}
        self._unnamed: list[AddedToken] = []
        for extra in filter(None, extras):
            if isinstance(extra, dict):
                named |= extra
            else:
                self._unnamed += [_token(token, special=True) for token in extra]
        self.named = {
            name: _token(token, special=True)
            for name, token in named.items()
            if isinstance(token, str | dict)
        }

        self._added = {int(id_): _token(token) for id_, token in keys.get("added_tokens_decoder", {}).items()}
        if not self._are_complete:
            special = {token.content for token in self._special}
            for text, id_ in read_keys(files, ADDED_TOKENS_FILE).items():
                self._added[id_] = _token(text, special=text in special)

    def apply(self, tokenizer: Tokenizer) -> None:
        self._add_tokens(tokenizer)
        tokenizer.encode_special_tokens = bool(self.keys.get("split_special_tokens"))
        if (wanted := self.keys.get("add_prefix_space")) is not None:
            self._set_prefix_space(tokenizer, bool(wanted))
        if (
            self._kind == "T5Tokenizer"
            and isinstance(tokenizer.model, models.Unigram)
            and "eos_token" in self.named
        ):
            end = tokenizer.token_to_id(self.named["eos_token"].content)
            tokenizer.post_processor = processors.TemplateProcessing("$A end", special_tokens=[("end", end)])
        # Neither may happen in silence, though the file may ask for both.
        tokenizer.no_truncation()
        tokenizer.no_padding()

    def cleans_up_spaces(self, tokenizer: Tokenizer) -> bool:
        insists = self.keys.get("clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output")
        is_bpe = isinstance(tokenizer.model, models.BPE)
        return bool(self.keys.get("clean_up_tokenization_spaces") and (insists or not is_bpe))

    def _add_tokens(self, tokenizer: Tokenizer) -> None:
        """As in transformers, a new token takes the next free id, whichever one the settings give it."""
        in_file = tokenizer.get_added_tokens_decoder()
        added = in_file | self._added if self._are_complete else self._added | in_file
        named = {token.content for token in self.named.values()}
        for id_, token in sorted(added.items()):
            # These classes build their tokenizer anew, and so add even the file's tokens.
            if token.content in named and (self._kind in _DEFAULT_TOKENS or id_ not in in_file):
                token.special = True
        tokenizer.add_tokens([added[id_] for id_ in sorted(added)])
        known = {token.content for token in added.values()}
        tokenizer.add_tokens([token for token in self._special if token.content not in known])
        if self._kind == "Qwen2Tokenizer":  # It adds them once more, which resets their flags.
            tokenizer.add_tokens([AddedToken(token.content, special=True) for token in self._special])

    @property
    def _special(self) -> list[AddedToken]:
        return [*self.named.values(), *self._unnamed]

    def _set_prefix_space(self, tokenizer: Tokenizer, wanted: bool) -> None:
        """Only some classes heed the setting. A file that already agrees with it stays as it is."""
        first = "".join(tokenizer.encode("a", add_special_tokens=False).tokens)
        if first.startswith(("Ġ", _SPACE)) == wanted:
            return
        splitter = tokenizer.pre_tokenizer
        if self._kind == "Qwen2Tokenizer" and isinstance(splitter, pre_tokenizers.Sequence):
            for step in iter(splitter):
                if isinstance(step, pre_tokenizers.ByteLevel):
                    step.add_prefix_space = wanted
        elif self._kind in ("GPT2Tokenizer", "Qwen2Tokenizer"):
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=wanted)
        elif self._kind == "LlamaTokenizer" and not isinstance(tokenizer.decoder, decoders.ByteLevel):
            scheme = "never" if not wanted else "always" if self.keys.get("legacy") else "first"
            tokenizer.normalizer = None
            tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(_SPACE, scheme, split=False)
            steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
            tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", left=1)] if wanted else steps)


def _token(given: str | Mapping[str, Any], **flags: bool) -> AddedToken:
    """The files give a token as its text, or as an object that has its flags too."""
    keys = {"content": given} if isinstance(given, str) else given
    return AddedToken(keys["content"], **{flag: keys[flag] for flag in _FLAGS if flag in keys} | flags)
