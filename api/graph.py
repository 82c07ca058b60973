"""Lays a program out as boxes and arrows, values flowing down."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from compiler.hlo.ir import Computation, Instruction
from fuzzer.case.case import parse_case

_MOST_INSTRUCTIONS, _MOST_COMPUTATIONS, _LABEL = 120, 8, 24
_CHARACTER, _PADDING, _GAP, _HEIGHT, _ROW = 7.3, 20, 18, 38, 68


@dataclass(frozen=True)
class Box:
    x: float  # of its centre
    y: float  # of its top
    width: float
    label: str
    shape: str
    title: str
    role: str


@dataclass(frozen=True)
class Graph:
    name: str
    width: float
    height: float
    boxes: list[Box]
    arrows: list[str]  # SVG paths


def _short(text: str) -> str:
    return text if len(text) <= _LABEL else f"{text[: _LABEL - 1]}…"


def _labels(i: Instruction) -> tuple[str, str]:
    label = f"parameter {i.attrs['number']}" if i.opcode == "parameter" else i.opcode
    return _short(label), _short(str(i.shape))


def _rows(computation: Computation) -> list[list[Instruction]]:
    """Each instruction stands just above its highest user, which keeps most arrows short."""
    level: dict[Instruction, int] = {}
    rows = defaultdict(list)
    for i in reversed(computation.instructions):
        level[i] = max((level[user] + 1 for user in computation.users[i]), default=0)
        rows[level[i]].append(i)
    return [rows[k] for k in sorted(rows)]


def _arrow(source: Box, user: Box, place: float) -> str:
    start, end, x = source.y + _HEIGHT, user.y - 1, user.x + (place - 0.5) * user.width * 0.8
    # One that passes a row swings out to its own side, or it would hide behind the boxes between.
    swing = (
        (110 if (source.x - user.x or place - 0.5) > 0 else -110)
        if end - start > _ROW and abs(source.x - user.x) < 60
        else 0
    )
    bend = (end - start) / (4 if swing else 2)
    return (
        f"M{source.x:.0f} {start} C{source.x + swing:.0f} {start + bend:.0f} "
        f"{x + swing:.0f} {end - bend:.0f} {x:.0f} {end}"
    )


def _graph(computation: Computation) -> Graph:
    rows, boxes = _rows(computation), dict[Instruction, Box]()
    widths = {i: max(map(len, _labels(i))) * _CHARACTER + _PADDING for i in computation.instructions}
    width = max(240, *(sum(widths[i] + _GAP for i in row) for row in rows))

    def pull(i: Instruction) -> float:
        return fmean([boxes[user].x + user.operands.index(i) for user in computation.users[i]] or [0])

    for level, row in enumerate(rows):
        left, y = (width - sum(widths[i] + _GAP for i in row) + _GAP) / 2, (len(rows) - 1 - level) * _ROW + 2
        for i in sorted(row, key=pull):
            role = "root" if i is computation.root else "op" if i.operands else "leaf"
            boxes[i] = Box(left + widths[i] / 2, y, widths[i], *_labels(i), f"{i.name} = {i.shape}", role)
            left += widths[i] + _GAP
    arrows = [
        _arrow(boxes[operand], boxes[i], (k + 0.5) / len(i.operands))
        for i in computation.instructions
        for k, operand in enumerate(i.operands)
    ]
    return Graph(computation.name, width, (len(rows) - 1) * _ROW + _HEIGHT + 4, list(boxes.values()), arrows)


def graphs(case_text: str) -> list[Graph]:
    """The entry's first. None for a program that is too large to take in."""
    module = parse_case(case_text, "case.hlo", with_inputs=False).module
    if module.instruction_count > _MOST_INSTRUCTIONS:
        return []
    return [_graph(computation) for computation in module.computations[::-1][:_MOST_COMPUTATIONS]]
