"""A model on a core that already exists: its design there, or the reason why it does not fit."""

from dataclasses import replace

from utgen.integration.image import image_contents, image_path
from utgen.store.folder import Core, DamagedCore
from utgen_golden.integer.model import IntegerModel, Sampler
from utgen_golden.passes import pipeline
from utgen_golden.passes.followers import with_followers
from utgen_golden.passes.selection import add_selection, borrow_selection
from utgen_golden.support.errors import InputError, prefixed
from utgen_golden.support.large import pieces, sha256
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.fingerprint import outline
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.isa.header import VERSION

_MISFITS_SHOWN = 4


def fitted(model: IntegerModel, core: Core) -> Design:
    built = core.design()
    if core.manifest.general is None:
        _require_own_image(core, built)
        model = _sampling_as(built.model, model)
        _require_same_outline(model, built.model, core)
        return replace(built, model=model if built.model.followers else with_followers(model, None))
    if core.manifest.general.version != VERSION:
        raise InputError(
            f"{core.folder} has version {core.manifest.general.version} of the instruction set, and this "
            f"utgen writes version {VERSION}. Generate the core again."
        )
    with prefixed(f"The model does not fit {core.folder}"):
        model = for_new_core(model)
        design = compile_for(model, built.geometry, False, core.port(), built.slots.count, built.capacity)
    return replace(design, executable=replace(design.executable, edition=built.executable.edition))


def for_new_core(model: IntegerModel) -> IntegerModel:
    """Stored integers stay as they are, but the way from their logits to a token becomes today's."""
    program = model.program if model.has_cuts else add_selection(model.program)
    return replace(model, program=program, sampler=Sampler.POWERS)


def _sampling_as(built: IntegerModel, model: IntegerModel) -> IntegerModel:
    program = model.program if built.has_level else borrow_selection(model.program, built.program)
    return replace(model, program=program, sampler=built.sampler)


def _require_own_image(core: Core, design: Design) -> None:
    """The core's own image shows that its layout has been understood, before other weights rely on that."""
    path = image_path(core.manifest.top)
    if sha256(pieces(image_contents(design))) != sha256(pieces(core.contents(path))):
        raise DamagedCore(
            f"{core.folder / path} is not the image of the core's own model, so it or core.json has been "
            "changed. Restore it, or run `utgen generate` again."
        )


def _require_same_outline(model: IntegerModel, built: IntegerModel, core: Core) -> None:
    found = outline(model)
    wanted = outline(built)
    misfits = [
        f"{name} is {found.get(name, 'absent')} in the model and {wanted.get(name, 'absent')} in the core"
        for name in wanted | found
        if found.get(name) != wanted.get(name)
    ]
    if misfits and outline(_sampling_as(built, _as_quantized_today(core))) != wanted:
        raise InputError(
            f"The number formats have been corrected since {core.folder} was generated, and it has no room "
            "for today's. Generate the core again, from the model: a core keeps its own integers."
        )
    if misfits:
        more = f"; and {len(misfits) - _MISFITS_SHOWN} more" if len(misfits) > _MISFITS_SHOWN else ""
        raise InputError(
            f"The model does not fit {core.folder}: {'; '.join(misfits[:_MISFITS_SHOWN])}{more}. This core "
            "runs only models of its own shape and options, so generate a core for this one, or one with "
            "--general."
        )


def _as_quantized_today(core: Core) -> IntegerModel:
    return pipeline.outline(core.model(), core.manifest.numbers, core.manifest.weight_bits)
