"""How the units that only some cores have are joined to the controller's own."""

from typing import NamedTuple

from amaranth import Cat, Module, Signal
from amaranth.lib import data, wiring

from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.control.dispatcher import Dispatcher
from utgen_hdl.rtl.control.intake import Intake
from utgen_hdl.rtl.control.keeper import Keeper
from utgen_hdl.rtl.control.resolver import Resolver
from utgen_hdl.rtl.control.sequencer import Sequencer
from utgen_hdl.rtl.drafting.speculator import Speculator
from utgen_hdl.rtl.program.ram import ProgramRam
from utgen_hdl.rtl.sampling.selector import Selection


class Backbone(NamedTuple):
    """What every controller has."""

    commands: Commands
    intake: Intake
    dispatcher: Dispatcher
    sequencer: Sequencer
    selections: list[Selection]
    contexts: data.View


def add_keeper(m: Module, backbone: Backbone, speculator: Speculator | None) -> None:
    """For conversations."""
    config, traits, dispatcher = backbone.commands.config, backbone.commands.traits, backbone.dispatcher
    m.submodules.keeper = keeper = Keeper(
        config.slots,
        config.decoder.max_length,
        keeps=traits.keeps,
        rewinds=traits.rewinds,
        halts=config.halting is not None,
    )
    selected = Cat(selection.selected for selection in backbone.selections)
    unfinished = dispatcher.occupied & ~dispatcher.spent
    if speculator is not None:
        unfinished |= speculator.guesses | dispatcher.chain.rewinding
        m.d.comb += keeper.guesses.eq(speculator.depth)
    m.d.comb += [
        keeper.forget.eq(backbone.intake.forget),
        keeper.starting.eq(dispatcher.starting),
        keeper.claimed.eq(dispatcher.claimed),
        keeper.chosen.eq(dispatcher.releasing if config.slots.several else selected),
        keeper.last.eq(dispatcher.last),
        keeper.admitting.eq(dispatcher.admitting),
        keeper.unfinished.eq(unfinished),
        keeper.owners.eq(dispatcher.owners),
        *(port.eq(at.position) for port, at in zip(keeper.positions, dispatcher.positions, strict=True)),
    ]
    for index, request in enumerate(backbone.intake.requests):
        cursor = dispatcher.cursors[index]
        m.d.comb += [
            keeper.kept[index].eq(request.latched.keep),
            keeper.storing[index].eq(request.storing),
            keeper.cursors[index].eq(
                (cursor.prefix - 1)[: len(cursor.prefix)] if config.slots.several else cursor.position
            ),
            request.held.eq(keeper.held[index]),
        ]


def add_speculator(
    m: Module, backbone: Backbone, unit: Speculator, *, claimed: Signal, choosing: Signal
) -> None:
    """For drafts."""
    m.submodules.speculator = unit
    dispatcher = backbone.dispatcher
    wiring.connect(m, unit.dispatcher, dispatcher.chain)
    m.d.comb += [
        unit.action.eq(backbone.sequencer.action),
        unit.active.eq(backbone.sequencer.active),
        unit.claimed.eq(claimed),
        unit.choosing.eq(choosing),
        unit.open.eq(dispatcher.open),
        dispatcher.guess.eq(unit.guess.payload),
    ]
    for slot, context in enumerate(backbone.contexts):
        m.d.comb += [
            context.place.tentative.eq(unit.guesses[slot]),
            context.place.trial.eq(unit.trials[slot]),
        ]
    for index, (request, seen) in enumerate(zip(backbone.intake.requests, unit.requests, strict=True)):
        m.d.comb += [
            seen.count.eq(request.count),
            seen.id.eq(request.symbol),
            seen.number.eq(backbone.selections[index].number),
            seen.token_limit.eq(request.latched.token_limit),
            request.guess.valid.eq(unit.guess.valid & dispatcher.open[index]),
            request.guess.payload.eq(unit.guess.payload),
        ]
        with m.If(unit.reading):
            m.d.comb += request.position.eq(unit.index)


def add_resolver(m: Module, backbone: Backbone, program: ProgramRam) -> None:
    """For a general core, whose addresses' terms come with its program."""
    commands, capacity, written = backbone.commands, program.capacity, program.displacements
    m.submodules.resolver = resolver = Resolver(
        commands.contexts, commands.geometry, capacity.terms, capacity.modes, len(written.data)
    )
    displacement = resolver.displacements.payload
    m.d.comb += [
        resolver.words.valid.eq(program.word_valid),
        resolver.words.payload.eq(program.word),
        written.enable.eq(resolver.displacements.valid),
        written.address.eq(Cat(displacement.mode, displacement.slot)),
        written.data.eq(displacement.amount),
        resolver.start.eq(backbone.sequencer.counted),
        resolver.slot_contexts.eq(backbone.contexts),
        backbone.sequencer.resolving.eq(resolver.busy),
    ]
