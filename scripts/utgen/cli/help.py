"""A command's `--help`, in which the many flags that choose a core stand apart from the command's own."""

from typing import Any

from typer.core import TyperCommand

from utgen import choices


def _names(*kinds: type) -> set[str]:
    return {name for kind in kinds for name in kind.__annotations__}


# A flag stands under the last of these that has it.
_HEADINGS = {
    "Sampling": _names(choices.SamplingChoices) - _names(choices.RunChoices),
    "The core, on which replies do not depend": _names(choices.CoreChoices),
    "External memory": _names(choices.PortChoices),
    "A general core": _names(choices.GeneralChoices),
    "The integers, on which replies depend": _names(choices.NumberChoices, choices.StepChoices),
}
_OWN = "Options"


def heading_of(choice: str) -> str | None:
    return next((heading for heading in reversed(_HEADINGS) if choice in _HEADINGS[heading]), None)


class Command(TyperCommand):
    """Typer itself heeds a flag's `rich_help_panel` only where it draws boxes."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {name: [] for name in ("Arguments", _OWN, *_HEADINGS)}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                own = "Arguments" if parameter.param_type_name == "argument" else _OWN
                sections[getattr(parameter, "rich_help_panel", None) or own].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)
