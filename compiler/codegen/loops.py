"""Loops and branches, in the function's style."""

import math
from collections.abc import Callable, Sequence

from compiler.codegen.index import Coordinate, Index, Indices, Truth
from compiler.codegen.values import Value
from compiler.hlo.shape import Dims, inverse

State = Sequence[Value]


class Loops(Indices):
    def _trips(self, count: int) -> Value:
        if not self.f.style.runtime_trips:
            return self.value(count)
        # Visible outside the module and writable, so that the optimizer cannot assume its value.
        name = self.f.unit.define("trips", f"@? = hidden global {self.value(count)}")
        return self.f.load(self.type, name, self.f.style.index_bits // 8)

    def rolled(
        self,
        count: int,
        body: Callable[[Coordinate, State], State],
        state: State = (),
        backward: bool = False,
    ) -> State:
        """Run `body` `count` times, each time on the state that it last gave."""
        if count <= 1:
            return body(0, state) if count else state
        f, style, trips = self.f, self.f.style, self._trips(count)
        head, inside, after = (f.fresh(stem) for stem in ("loop", "body", "after"))
        first = [trips if backward else self.value(0), *state]
        slots = [f.slot(value.type, 16) for value in first] if style.stack_slots else []
        for value, slot in zip(first, slots, strict=False):
            f.store(value, slot, 16)
        before, end = f.block, self.value(0) if backward else trips
        f.jump(head)
        f.begin(head)
        phis = len(f.lines)
        if slots:
            current = [f.load(v.scalar, slot, 16, v.lanes) for v, slot in zip(first, slots, strict=True)]
        else:
            current = [value._replace(ref=f.fresh()) for value in first]
            f.lines += [""] * len(first)
        with f.scope():
            if style.test_first:
                f.branch(f.icmp("ugt" if backward else "ult", current[0], end), inside, after)
                f.begin(inside)
            counter = self.value(self.subtract(current[0], 1)) if backward else current[0]
            carried = body(counter, current[1:])
            following = [counter if backward else self.value(self.add(counter, 1)), *carried]
            for value, slot in zip(following, slots, strict=False):
                f.store(value, slot, 16)
            if style.test_first:
                f.jump(head)
            else:
                f.branch(f.icmp("eq", following[0], end), after, head)
            if not style.unrolled_kernels:
                f.keep_rolled()
        for k, (phi, start, again) in enumerate(zip(current, first, following, strict=True)):
            if not slots:
                sources = f"[{start.ref}, %{before}], [{again.ref}, %{f.block}]"
                f.lines[phis + k] = f"  {phi.ref} = phi {phi.type} {sources}"
        f.begin(after)
        return (current if style.test_first else following)[1:]

    def nest(
        self,
        dims: Sequence[int],
        body: Callable[[tuple[Coordinate, ...], State], State],
        state: State = (),
        backward: bool = False,
    ) -> State:
        """Loop over `dims` in row-major order. The innermost loops may be straight-line code."""
        f, budget = self.f, self.f.style.straight // self.f.copies

        def enter(outer: tuple[Coordinate, ...], state: State) -> State:
            rest = dims[len(outer) :]
            if not rest:
                return body(outer, state)
            if math.prod(rest) > budget:
                return self.rolled(rest[0], lambda k, s: enter((*outer, k), s), state, backward)
            f.copies *= rest[0]
            for k in range(rest[0])[:: -1 if backward else 1]:
                state = enter((*outer, k), state)
            f.copies //= rest[0]
            return state

        return state if 0 in dims else enter((), state)

    def each(self, dims: Dims, visit: Callable[[Index], None], lanes: int = 1, flat: bool = False) -> None:
        """Visit every place once, in whatever order the style likes."""
        style = self.f.style
        flat = (flat or style.linear) and len(dims) > 1
        extents = [math.prod(dims)] if flat else list(dims)
        order = range(len(extents))[:: -1 if style.column_major else 1]
        restore = inverse(order)

        def sweep(start: int, steps: int, width: int) -> None:
            def body(counters: tuple[Coordinate, ...], state: State) -> State:
                at = [counters[axis] for axis in restore]
                if at:
                    at[-1] = self.add(self.scale(at[-1], width), start)
                visit(Index(dims, None, at[0], width) if flat else Index(dims, tuple(at), None, width))
                return state

            sizes = [*extents[:-1], steps][: len(extents)]
            self.nest([sizes[axis] for axis in order], body, backward=style.backward)

        vectors = extents[-1] // lanes if extents and lanes > 1 else 0
        if vectors:
            sweep(0, vectors, lanes)
        sweep(vectors * lanes, extents[-1] - vectors * lanes if extents else 1, 1)

    def either(self, test: Truth, yes: Callable[[], State], no: Callable[[], State]) -> State:
        """Run one of two arms."""
        if isinstance(test, bool):
            return yes() if test else no()
        f = self.f
        labels = [f.fresh(stem) for stem in ("then", "else", "join")]
        f.branch(test, labels[0], labels[1])
        arms = []
        for label, arm in zip(labels, (yes, no), strict=False):
            f.begin(label)
            with f.scope():
                arms.append((arm(), f.block))
            f.jump(labels[2])
        f.begin(labels[2])
        (first, one), (second, other) = arms
        return [
            f.emit(x.scalar, f"phi {x.type} [{x.ref}, %{one}], [{y.ref}, %{other}]", x.lanes)
            for x, y in zip(first, second, strict=True)
        ]

    def switch(self, selector: Value, arms: Sequence[Callable[[], object]]) -> None:
        """A selector that is out of range takes the last arm."""
        f = self.f
        labels, after = [f.fresh("case") for _ in arms], f.fresh("join")
        cases = " ".join(f"{selector.like(k)}, label %{label}" for k, label in enumerate(labels[:-1]))
        f.lines.append(f"  switch {selector}, label %{labels[-1]} [{cases}]")
        for label, arm in zip(labels, arms, strict=True):
            f.begin(label)
            with f.scope():
                arm()
            f.jump(after)
        f.begin(after)

    def repeat(self, test: Callable[[], Value], body: Callable[[], object]) -> None:
        f = self.f
        head, inside, after = (f.fresh(stem) for stem in ("while", "do", "done"))
        f.jump(head)
        f.begin(head)
        with f.scope():
            f.branch(test(), inside, after)
            f.begin(inside)
            body()
            f.jump(head)
        f.begin(after)
