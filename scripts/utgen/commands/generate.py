"""`utgen.generate`: from a model to a core's folder."""

import warnings
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Unpack

from utgen.analysis.boards import BoardName, choose_platform
from utgen.analysis.cost import replays, sample_requests, token_cost
from utgen.analysis.suiting import require_fit, suit
from utgen.choices import CoreChoices, Weights, takes_choices
from utgen.cores.inputs import short_inputs
from utgen.cores.names import check_name
from utgen.cores.subject import ModelLike, Subject
from utgen.integration.files import integration_files
from utgen.integration.vectors import CANDIDATES, LONGEST
from utgen.integration.waivers import waivers
from utgen.store import program_file
from utgen.store.integrity import digests
from utgen.store.manifest import MANIFEST, ExternalMemory, General, Image, Macro, Manifest
from utgen_golden.formats import integer_file
from utgen_golden.formats.model_folder import write_model_files
from utgen_golden.support.errors import InputError
from utgen_golden.support.large import pieces, sha256
from utgen_golden.support.output import PathLike, replace_folder, require_replaceable_folder
from utgen_golden.support.progress import stage
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.pipeline import require_buildable
from utgen_hdl.export.files import core_rtl


@takes_choices(encoder="chip")
def generate(
    model: ModelLike, output: PathLike, *, board: BoardName | None = None, **choices: Unpack[CoreChoices]
) -> Path:
    """Quantize a model and write its core, whole or not at all, into a new folder or over an earlier core.

    A `board` chooses ports, lanes and slots that fit it, where they are left open.
    """
    if (choices["platform"], choices["weights"]) == ("asic", "builtin"):
        raise InputError(
            "--platform asic cannot have --weights builtin, since an ASIC's RAMs have no initial contents; "
            "leave out --weights"
        )
    platform = choose_platform(board, None, None)
    subject = Subject.to_build(model, **choices)
    check_name(choices["name"])
    require_replaceable_folder(output, "core")
    if platform:
        require_fit(suit(subject, platform), platform)
    if not subject.is_small:  # Its refusal should not wait for minutes of quantizing.
        require_buildable(subject.design(outlined=True))
    with stage("Making the core"):
        manifest, files = core_files(subject, subject.new_design(), choices["name"], choices["weights"])
    if subject.given_core:
        _warn_of_other_ports(subject.given_core.manifest, manifest)
    with stage("Writing the core"), replace_folder(output, "core") as staging:
        write_model_files(subject.model, staging / "model")
        for path, parts in files.items():
            (staging / path).parent.mkdir(parents=True, exist_ok=True)
            with (staging / path).open("wb") as file:
                file.writelines(parts)
        manifest = manifest.model_copy(update={"files": digests(staging)})
        (staging / MANIFEST).write_bytes(f"{manifest.model_dump_json(indent=2)}\n".encode())
    return Path(output)


def _warn_of_other_ports(old: Manifest, new: Manifest) -> None:
    """These choices begin again from their defaults, and a design around the old core rests on them."""

    def flags(core: Manifest) -> list[str]:
        chosen = {"name": core.top, "encoder": core.encoder, "weights": core.weights, "reset": core.reset}
        chosen["platform"] = "asic" if core.macros else "fpga"
        return [f"--{name} {value}" for name, value in chosen.items()]

    if lost := [flag for flag in flags(old) if flag not in flags(new)]:
        warnings.warn(
            f"unlike the new core, the old one had {' '.join(lost)}; give that to keep it", stacklevel=1
        )


def core_files(
    subject: Subject, design: Design, name: str, weights: Weights
) -> tuple[Manifest, dict[str, Iterable[bytes | memoryview]]]:
    """The manifest, and in pieces by their paths the other files but the float model's."""
    require_buildable(design)
    asic = subject.choices["platform"] == "asic"
    if design.window:
        weights = "builtin"  # Either way, they are in external memory.
    reset = subject.choices["reset"]
    check = asdict(subject.check())
    written = core_rtl(design, name, weights, reset, asic=asic)
    inputs = short_inputs(subject.model, CANDIDATES, LONGEST)
    rtl = {f"rtl/{file}": text for file, text in written.files.items()}
    requests = sample_requests(subject)
    cost = token_cost(design, requests, replays(design, requests))
    manifest = Manifest(
        top=name,
        lanes=design.geometry.lanes,
        rows=design.geometry.rows,
        encoder="host" if design.host_encoder else "chip",
        encoder_scale=design.model.encoder_scale if design.host_encoder else None,
        weights=weights,
        reset=reset,
        numbers=subject.numbers,
        weight_bits=subject.weight_bits,
        slots=design.slots.count,
        draft=subject.choices["draft"] or "auto",
        guesses=design.config.guesses,
        memory=ExternalMemory.of(design, name),
        general=General.of(design),
        macros=list(map(Macro.of, written.rams)) if asic else None,
        **check,
        context=subject.choices["context"],
        commit=subject.model.checkpoint.commit,
        cycles_per_token=cost.cycles_per_token,
        cycles_to_first_token=cost.cycles_to_first_token,
        cycles_per_generated_token=cost.cycles_per_generated_token,
        sources=[path for path in rtl if path.endswith(".v")],
        images={path: Image.of(text) for path, text in rtl.items() if path.endswith(".hex")},
        waivers=f"{name}.vlt",
        model="model",
        integer_model="model/integer.safetensors",
        integer_model_sha256=sha256(integer_file.to_pieces(design.model)),
    )
    rtl[manifest.waivers] = waivers(name).encode()
    builtin = weights == "builtin"
    files = {
        **rtl,
        **integration_files(
            design, subject.model, name, builtin, reset, rtl, written.rams, inputs, check, cost._asdict()
        ),
        program_file.PROGRAM_FILE: program_file.to_bytes(design),
    }
    return manifest, {
        **{path: pieces(contents) for path, contents in files.items()},
        manifest.integer_model: integer_file.to_pieces(design.model),
    }
