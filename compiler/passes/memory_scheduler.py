"""Orders each computation so that as few bytes as possible are alive at once.

The best order is NP-hard to find. Two heuristics compete with the order that there is.
"""

import heapq
from collections.abc import Iterable, Sequence

from compiler.hlo.ir import Computation, Instruction, Module, post_order
from compiler.passes.blocks import map_blocks
from compiler.passes.dataflow import OVERWRITING, Dataflow, Value


class _Memory:
    """The temporaries that are alive, as instructions run one by one."""

    def __init__(self, flow: Dataflow) -> None:
        self.flow, self._results = flow, set(flow.results)
        self.waiting = {value: set(readers) for value, readers in flow.readers.items()}

    def _bytes(self, values: Iterable[Value]) -> int:
        """Arguments, constants and results are there whatever the order."""
        temporaries = (v for v in values if v.source.opcode not in ("parameter", "constant"))
        return sum(v.shape.bytes for v in temporaries if v not in self._results)

    def taken(self, i: Instruction) -> int:
        return self._bytes(self.flow.made[i])

    def freed(self, i: Instruction) -> int:
        touched = {*self.flow.reads[i], *self.flow.made[i]}
        return self._bytes(value for value in touched if self.waiting[value] <= {i})

    def run(self, i: Instruction) -> list[Instruction]:
        """Gives the instructions that have become the last readers of something."""
        rests = [self.waiting[value] for value in dict.fromkeys(self.flow.reads[i])]
        for rest in rests:
            rest.discard(i)
        return [reader for rest in rests if len(rest) == 1 for reader in rest]


def peak_bytes(flow: Dataflow, order: Sequence[Instruction]) -> int:
    memory, alive, peak = _Memory(flow), 0, 0
    for i in order:
        during = alive + memory.taken(i)
        alive = during - memory.freed(i)
        peak = max(peak, alive if i.opcode in OVERWRITING else during)
        memory.run(i)
    return peak


def _greedy(flow: Dataflow, computation: Computation) -> list[Instruction]:
    """Always run what frees the most, or takes the least."""
    memory, live = _Memory(flow), computation.live
    place = {i: k for k, i in enumerate(live)}
    blockers = {i: len(set(i.operands)) for i in live}
    ready: list[tuple[int, int]] = []
    order: dict[Instruction, None] = {}

    def offer(candidates: Iterable[Instruction]) -> None:
        for i in candidates:
            if blockers.get(i) == 0:
                heapq.heappush(ready, (memory.taken(i) - memory.freed(i), place[i]))

    offer(live)
    while ready:
        i = live[heapq.heappop(ready)[1]]
        if i not in order:
            order[i] = None
            users = [user for user in computation.users[i] if user in blockers]
            for user in users:
                blockers[user] -= 1
            offer(memory.run(i) + users)
    return list(order)


def _hungriest_first(flow: Dataflow, computation: Computation) -> list[Instruction]:
    """Depth first, starting with the operand that needs the most beyond its own result."""
    memory = _Memory(flow)
    needs: dict[Instruction, int] = {}
    # Stand-ins whose operands are in the order to visit them.
    twins: dict[Instruction, Instruction] = {}
    for i in computation.live:
        operands = sorted(dict.fromkeys(i.operands), key=lambda x: memory.taken(x) - needs[x])
        held = most = 0
        for x in operands:
            most, held = max(most, held + needs[x]), held + memory.taken(x)
        needs[i] = max(most, held + memory.taken(i))
        twins[i] = i.with_operands(twins[x] for x in operands)
    originals = {twin: i for i, twin in twins.items()}
    return [originals[twin] for twin in post_order([twins[computation.root]])]


def _schedule(computation: Computation) -> Computation:
    flow = Dataflow(computation)
    if not (present := peak_bytes(flow, computation.live)):
        return computation
    orders = _hungriest_first(flow, computation), _greedy(flow, computation)
    peak, best = min(((peak_bytes(flow, order), order) for order in orders), key=lambda pair: pair[0])
    if peak >= present:
        return computation
    return Computation.of(computation.name, computation.root, (*computation.parameters, *best))


def run(module: Module) -> Module:
    return map_blocks(module, _schedule)
