"""A published model's chat template, which runs in Jinja's sandbox."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NoReturn

import jinja2.sandbox

from utgen_golden.support.errors import InputError

Message = Mapping[str, str]  # a role and its content


def render(template: str, messages: Sequence[Message], tokens: Mapping[str, str], *, prompt: bool) -> str:
    """`tokens` are the special ones by name. With `prompt`, the text goes on to where the reply begins."""
    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.globals |= {"raise_exception": _fail, "strftime_now": datetime.now().strftime}
    sandbox.filters["tojson"] = lambda value, **how: json.dumps(value, **{"ensure_ascii": False} | how)
    try:
        # transformers has a tag of its own around the assistant's words, which matters only in training.
        plain = re.sub(r"(\{%-?\s*)generation\b", r"\1if true", template).replace("endgeneration", "endif")
        return sandbox.from_string(plain).render(
            **tokens, messages=messages, add_generation_prompt=prompt, tools=None, documents=None
        )
    except Exception as error:  # A template is a program, and can fail in any way.
        raise InputError(f"the model's chat template fails: {error!s:.200}") from None


def _fail(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
