"""`utgen serve`."""

from typing import Annotated, Unpack

import typer

import utgen
from utgen.choices import SamplingChoices
from utgen.cli.arguments import DEVICE, ModelArgument, OnOption
from utgen.cli.display import tell
from utgen.cli.outcome import Outcome


def serve(
    model: ModelArgument,
    listen: Annotated[
        str,
        typer.Option(metavar="HOST:PORT", help="Where to listen. Any host but a loopback one needs a key."),
    ] = "127.0.0.1:8000",
    api_key: Annotated[
        str | None,
        typer.Option(
            metavar="KEY",
            help="The key that clients must give. Set UTGEN_API_KEY instead to hide it from `ps`.",
        ),
    ] = None,
    max_waiting: Annotated[
        int, typer.Option(metavar="N", min=0, help="Requests that may wait beside those in the core.")
    ] = 64,
    on: OnOption = "integer",
    device: Annotated[str | None, DEVICE] = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="The seed of requests that give none; by default random."),
    ] = None,
    **choices: Unpack[SamplingChoices],
) -> Outcome:
    """Serve a model with OpenAI's HTTP API, until Ctrl-C."""
    utgen.serve(
        model,
        listen=listen,
        api_key=api_key,
        max_waiting=max_waiting,
        on=on,
        device=device,
        seed=seed,
        on_ready=lambda url, _: tell(f"Serving {model} at {url}"),
        **choices,
    )
    return Outcome({}, [])
