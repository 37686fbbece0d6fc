"""Writes a model's equations as a float program. Each method has its twin in `reference.equations`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from utgen_golden.ir import operations as small
from utgen_golden.ir.operations import Operation
from utgen_golden.ir.program import Program, Region, Side
from utgen_golden.ir.values import Constant, Index, Kind, Table, Value
from utgen_golden.model.weights import InnerLoop, Layer, Linear, Norm, Stack, Stored
from utgen_golden.passes.builder import Builder, like
from utgen_golden.passes.ends import Ends
from utgen_golden.passes.sublayers import Sublayers
from utgen_golden.reference.model import Model


def float_program(model: Model) -> Program[Operation]:
    head = Constant.of(model.output.weight, np.float64)
    bridge = Builder()
    encoder = None if model.encoder is None else _Writer(model, model.encoder, head, bridge).side()
    writer = _Writer(model, model.decoder, head, bridge, encoder.result if encoder else None)
    decoder = writer.pooler() if model.options.pooling else writer.side()
    encoder = encoder and replace(encoder, output=bridge.region())
    vocabulary = (model.encoder or model.decoder).embedding.shape[0]
    return Program(model.options, model.width, vocabulary, encoder, decoder, writer.shown)


class _Writer:
    def __init__(
        self, model: Model, stack: Stack, head: Constant, bridge: Builder, memory: Value | None = None
    ) -> None:
        self.model = model
        self.options = model.options
        self.stack = stack
        self.head = head
        self.builder = Builder()
        self.sublayers = Sublayers(stack, model.options, self.builder, bridge, memory)
        self.ends = Ends(model.options, self.sublayers)
        self.state, self.mixed, self.carried, self.inner_state = (
            Value(f"{stack.name}.{name}", model.width, Kind.STREAM, variable=True)
            for name in ("state", "mixed", "carried", "inner_state")
        )
        self.shown: tuple[Value | None, ...] = ()

    def side(self) -> Side[Operation]:
        stack = self.stack
        rule = self.options.halting
        builder = self.builder
        injected = self.begin()
        before = builder.region()
        self.step(injected)
        step = builder.region()
        shown = self.shown  # A coda's layers are not.
        result = self.finish(self.mixed if rule else self.state)
        after = builder.region()
        self.shown = shown
        if stack.causal:
            result = self.logits(result)
        output = builder.region()
        held: tuple[Value, ...] = ()
        if rule is not None:
            held = (self.mixed,) if rule.halted == "evolve" else (self.mixed, self.state)
        if self.options.reuses:
            held += tuple(operation.result for operation in step if operation.result.kind is Kind.CACHED)
        return Side(
            stack.name,
            stack.causal,
            stack.max_length,
            stack.max_steps,
            before,
            step,
            after,
            output,
            held,
            result,
        )

    def pooler(self) -> Side[Operation]:
        """A decoder that takes no step. A host can read an embedder's vector."""
        name, dense = self.stack.name, self.stack.dense
        vector = self.ends.pool(f"{name}.pooled")
        before = self.builder.region()
        if dense is None:
            self.shown = None, None, vector
            logits = self.builder.product("logits", self.model.output, vector, Kind.LOGIT)
        else:
            logits = self.ends.classify(f"{name}.dense", vector, dense, self.model.output)
        return Side(name, True, 1, 1, before, Region(), Region(), self.builder.region(), (), logits)

    def begin(self) -> Value | None:
        """Sets the state. Gives what is added to it at each step, if anything is."""
        stack = self.stack
        rule = self.options.halting
        e = self.embed()
        injects = self.options.injection != "none"
        starts = self.options.initial_state == "embedding"
        e = self.block("prelude", stack.prelude, e, into=self.state if starts and not injects else None)
        if not starts:
            self.clear(f"{stack.name}.zero", self.state)
        elif e is not self.state:
            self.assign(self.state, e)
        if rule is not None and rule.mix != "last":
            self.clear(f"{stack.name}.cleared", self.mixed)
        if stack.inner is not None:
            first = like(self.inner_state, f"{stack.name}.first_inner_state", Kind.ADDEND)
            self.assign(self.inner_state, self.builder.emit(small.Lookup(first, Table.of(stack.inner.state))))
        if stack.injection is not None:  # Its half for e is the same at every step.
            half = Linear(np.asarray(stack.injection.weight)[:, self.model.width :], stack.injection.bias)
            return self.builder.product(f"{stack.name}.injection", half, e, Kind.STREAM)
        return e if injects else None

    def embed(self) -> Value:
        stack = self.stack
        builder = self.builder
        gain = self.options.embedding_scale
        label = f"{stack.name}.embedding"
        kind = Kind.OWN if stack.embedding_norm else Kind.STREAM
        if stack.projection is not None:
            return self.embed_narrowly(stack.projection)
        convolved = stack.subsampler and self.ends.subsample(stack.name, stack.subsampler)
        position = None
        if self.options.coordinates == "embedding" and stack.positions is not None:
            table = Table.of(stack.positions, Index.POSITION)
            position = builder.emit(small.Lookup(like(self.state, f"{stack.name}.position"), table))
        token = like(self.state, f"{label}.token") if position else like(self.state, label, kind)
        if convolved:
            h = self.sublayers.rescaled(token.label, convolved)
        elif self.options.tied and (stack.causal or self.options.shared_embedding):
            row = builder.emit(small.Pick(like(token, f"{label}.row"), self.head))
            h = builder.emit(small.Scale(token, row, *map(Table.of, _constant_gain(gain, token.size))))
        else:
            rows = Table.of(stack.embedding, Index.TOKEN).map(lambda rows: rows * gain)
            h = builder.emit(small.Lookup(token, rows))
        h = builder.add(label, h, position, kind) if position else h
        return self.normalize("embedding_norm", h, stack.embedding_norm)

    def embed_narrowly(self, projection: Linear) -> Value:
        """A core takes the mean only of a whole width. So each row loses its own beforehand."""
        stack, builder = self.stack, self.builder
        assert stack.positions is not None

        def centred(rows: Stored, index: Index, gain: float = 1) -> Table:
            table = Table.of(rows, index)
            return table.map(
                lambda x: gain * (x - x.mean(axis=1, keepdims=True) * bool(stack.embedding_norm))
            )

        position = Value(f"{stack.name}.position", stack.embedding.shape[1])
        builder.emit(small.Lookup(position, centred(stack.positions, Index.POSITION)))
        rows = centred(stack.embedding, Index.TOKEN, self.options.embedding_scale)
        h = builder.add_row(f"{stack.name}.embedding", rows, position, Kind.OWN)
        if stack.embedding_norm is not None:
            h = builder.normalize(
                f"{stack.name}.embedding_norm", h, stack.embedding_norm, Kind.OWN, keeps_mean=True
            )
        return builder.product(f"{stack.name}.projected", projection, h, Kind.STREAM)

    def step(self, injected: Value | None) -> None:
        stack = self.stack
        rule = self.options.halting
        x = self.inject(injected)
        if stack.inner is not None:
            self.inner_loop(stack.inner, x)
            x = self.builder.add(f"{stack.name}.joined", x, self.inner_state, Kind.STREAM)
        u = self.place(x)
        reads_state_before = rule is not None and rule.rule == "act"
        step_weights: list[Value] = []

        def keep(new: Value) -> None:
            if reads_state_before:
                step_weights.append(self.halt(u))
            self.assign(self.state, new)

        residual = x if self.options.coordinates == "attention" else u
        if stack.step_norm is None:
            self.block("layers", stack.layers, u, residual, last=keep)
        else:
            keep(
                self.normalize("step_norm", self.block("layers", stack.layers, u, residual), stack.step_norm)
            )
        if rule is not None:
            self.mix(step_weights[0] if step_weights else self.halt(self.state), rule.mix)

    def inner_loop(self, inner: InnerLoop, x: Value) -> None:
        """It is written once, so that its turns share one set of formats and of integers."""
        with self.builder.loop(inner.turns):
            z = self.builder.add(f"{self.stack.name}.inner.input", self.inner_state, x, Kind.STREAM)
            into = self.inner_state if inner.norm is None else self.carried
            z = self.block("inner", inner.layers, self.assign(self.carried, z), into=into)
            if inner.norm is not None:
                self.assign(self.inner_state, self.normalize("inner_norm", z, inner.norm))

    def inject(self, injected: Value | None) -> Value:
        label = f"{self.stack.name}.injected"
        linear = self.stack.injection
        x = self.state
        if linear is not None:
            half = Linear(np.asarray(linear.weight)[:, : self.model.width], np.zeros(self.model.width))
            x = self.builder.product(f"{label}.state", half, x)
        return x if injected is None else self.builder.add(label, x, injected, Kind.STREAM)

    def place(self, x: Value) -> Value:
        """Adds the position and the step's signal."""
        stack = self.stack
        add_row = self.builder.add_row
        # Where no norm follows, the sum is a sublayer's input as it stands.
        kind = Kind.STREAM if self.options.norm_place == "post" else Kind.ADDEND
        if self.options.coordinates != "embedding" and stack.positions is not None:
            table = Table.of(stack.positions, Index.POSITION)
            x = add_row(f"{stack.name}.placed", table, x, kind if stack.steps is None else Kind.ADDEND)
        if stack.steps is not None:
            x = add_row(f"{stack.name}.stepped", Table.of(stack.steps, Index.STEP), x, kind)
        return x

    def halt(self, x: Value) -> Value:
        name, linear = self.stack.name, self.stack.halting
        assert linear is not None
        logit = self.builder.product(f"{name}.halting_logit", linear, x, Kind.LOGIT)
        return self.builder.emit(small.Halt(like(logit, f"{name}.step_weight", Kind.STEP_WEIGHT), logit))

    def mix(self, step_weight: Value, rule: str) -> None:
        builder, y = self.builder, self.mixed

        def weighted(label: str, x: Value) -> Value:
            return builder.emit(small.Multiply(like(x, f"{label}.weighted"), x, step_weight))

        if rule == "blend":  # (y - g y) + g new stays in range, where new - y might not.
            label = f"{self.stack.name}.faded"
            lost = builder.scale(f"{label}.lost", weighted(label, y), Table.of(-np.ones(y.size)))
            self.assign(y, builder.add(label, lost, y, Kind.ADDEND))
        new = self.state
        self.assign(
            y, new if rule == "last" else builder.add(y.label, weighted(y.label, new), y, Kind.ADDEND)
        )

    def finish(self, y: Value) -> Value:
        y = self.block("coda", self.stack.coda, self.normalize("coda_norm", y, self.stack.coda_norm))
        return y if self.stack.causal else self.normalize("output", y, self.stack.norm, Kind.NORMED)

    def logits(self, y: Value) -> Value:
        model = self.model
        norm = self.stack.norm
        gain = self.model.output_scale
        head = self.head
        if norm is not None:
            y = self.normalize("output", y, Norm(norm.weight * gain, norm.bias * gain), Kind.NORMED)
        elif model.tied:
            gains, bias = map(Table.of, _constant_gain(gain, y.size))
            y = self.builder.scale(f"{self.stack.name}.output", y, gains, bias)
        elif gain != 1:  # In the weights, so that the operations are the same for every gain.
            head = head.map(lambda weight: weight * gain)
        logits = Value("logits", head.shape[0], Kind.LOGIT)
        return self.builder.emit(small.Product(logits, y, head, Table.of(model.output.bias)))

    def block(
        self,
        part: str,
        layers: Sequence[Layer],
        x: Value,
        residual: Value | None = None,
        *,
        into: Value | None = None,
        last: Callable[[Value], object] | None = None,
    ) -> Value:
        """One variable carries the stream from each layer to the next, so that they can become a loop.

        Unless halting must keep the state, it is the state: then the first and the last layer join the loop.
        """
        carrier = self.state if layers is self.stack.layers and self.options.halting is None else self.carried
        for index, layer in enumerate(layers):
            with self.builder.layer():
                x = self.layer(f"{self.stack.name}.{part}.{index}", layer, x, residual or x)
                residual = None
                if index + 1 < len(layers):
                    x = self.assign(carrier, x)
                elif into is not None:
                    x = self.assign(into, x)
                elif last is not None:
                    last(x)
        return x

    def layer(self, name: str, layer: Layer, x: Value, residual: Value) -> Value:
        sublayers = self.sublayers
        norms = zip(layer.norms, layer.second_norms or layer.norms, strict=True)
        attend = partial(sublayers.attend_self, attention=layer.self_attention)
        a = self.sublayer(f"{name}.self_attention", attend, *next(norms), x, residual)
        b = None
        if layer.cross_attention is not None:
            attend = partial(sublayers.attend_memory, attention=layer.cross_attention)
            b = self.sublayer(f"{name}.cross_attention", attend, *next(norms), a, a)
        transform = partial(sublayers.transition, transition=layer.transition)
        c = self.sublayer(f"{name}.transition", transform, *next(norms), b or a, b or a)
        self.shown = a, b, c
        return c

    def sublayer(
        self, name: str, f: Callable[..., list[Value]], first: Norm, second: Norm, x: Value, residual: Value
    ) -> Value:
        builder = self.builder
        place = self.options.norm_place
        if place != "post":
            x = builder.normalize(f"{name}.input", x, first, Kind.NORMED)
        *earlier, x = f(name, x=x)
        for part in earlier:
            residual = builder.add(f"{part.label}.sum", part, residual, Kind.STREAM)
        if place == "sandwich":
            x = builder.normalize(f"{name}.normed", x, second, Kind.OWN)
        if place in ("pre", "sandwich"):
            return builder.add(name, x, residual, Kind.STREAM)
        return builder.normalize(
            name, builder.add(f"{name}.sum", x, residual, Kind.STREAM), second, Kind.STREAM
        )

    def normalize(self, name: str, x: Value, norm: Norm | None, kind: Kind = Kind.STREAM) -> Value:
        return x if norm is None else self.builder.normalize(f"{self.stack.name}.{name}", x, norm, kind)

    def assign(self, variable: Value, x: Value) -> Value:
        return self.builder.emit(small.Assign(variable, x))

    def clear(self, label: str, variable: Value) -> None:
        self.assign(variable, self.builder.emit(small.Lookup(like(variable, label, Kind.ADDEND), None)))


def _constant_gain(gain: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full(size, gain), np.zeros(size)
