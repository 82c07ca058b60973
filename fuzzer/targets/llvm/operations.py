"""The operations in LLVM IR, as LLVM prints it: what a pass did to them, and which a back end trips on."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator

_PLUMBING = frozenset(
    "load store getelementptr phi br ret unreachable insertelement extractelement shufflevector alloca "
    "freeze call bitcast memcpy memset assume vscale stepvector masked.load masked.store masked.gather "
    "masked.scatter get.active.lane.mask".split()
)
_OPERATION = re.compile(
    r"(?m)^ +(?:%\S+ = )?(?:tail )?(?:call [^@\n]*@(?:llvm\.)?((?:[a-z_]+\.?)+?)(?=\.(?:nx)?[vifp]\d|"
    r"\()|([a-z]+))(.*)"
)
_VECTOR = r"<(\d+) x (\w+)>"
_OPERAND = r"%[^ ,]+|<[^>]*>|splat \([^)]*\)|\w+"
_LANEWISE = re.compile(
    r"(?m)^  %([\w.]+) = ((?:[fsu]?(?:add|sub|mul|div|rem|neg)|shl|[la]shr|and|or|xor|[if]cmp|select|"
    r"(?:fp|[sz])ext|(?:fp)?trunc|[su]itofp|fpto[su]i))((?: [a-z]+)*) (<\d+ x .*)$"
)


def _operations(ir: str) -> Iterator[tuple[str, int]]:
    """Each with its lanes. Arithmetic on 64-bit scalars is mostly on indices, and is left out."""
    for callee, opcode, rest in _OPERATION.findall(ir):
        name = re.sub(r"^(?:vector\.reduce\.|vp\.|experimental\.)", "", callee) or opcode
        on_index = name in ("add", "icmp", "or", "shl", "mul", "sub") and re.match(r"[a-z ]* i64 ", rest)
        if name not in _PLUMBING and not on_index:
            yield name, int(lanes[1]) if (lanes := re.search(r"(\d+) x \w+>", rest)) else 1


def effect(before: str, after: str) -> frozenset[str]:
    """The operations that a pass took away, as `-name`, and brought in, as `+name`."""
    old, new = (
        Counter(name for name, lanes in _operations(ir) for _ in range(lanes)) for ir in (before, after)
    )
    if after.count("\nvector.body") > before.count("\nvector.body"):
        # The scalar loop may still be there, beside some copies of its body in vectors.
        vectors = Counter(name for name, lanes in _operations(after) if lanes > 1)
        copies = max(statistics.median_low([vectors[name] // count for name, count in old.items()] or [1]), 1)
        new = Counter({name: math.ceil(count / copies) for name, count in vectors.items()})
    return frozenset(f"-{name}" for name in old - new) | {f"+{name}" for name in new - old}


def vector_opcodes(ir: str) -> list[str]:
    """Those that `by_lanes` can write out."""
    return sorted({match[2] for match in _LANEWISE.finditer(ir)})


def by_lanes(ir: str, *opcodes: str) -> str:
    """The same IR, with each instruction of these opcodes on fixed-length vectors done lane by lane."""

    def written_out(match: re.Match[str]) -> str:
        name, opcode, words, rest = match.groups()
        if opcode not in opcodes:
            return match[0]
        rest, _, cast_to = rest.partition(" to ")
        operands = re.findall(rf"(?:^|, )(?:{_VECTOR} )?({_OPERAND})", rest)
        count, scalar, _ = operands[0]
        result = (
            "i1" if "cmp" in opcode else cast_to.split()[-1][:-1] if cast_to else operands[-1][1] or scalar
        )
        lines, vector = [], "poison"
        for lane in range(int(count)):
            stem = f"%lane{lane}.{name}"
            for k, (_, own, value) in enumerate(operands):
                lines.append(f"  {stem}.{k} = extractelement <{count} x {own or scalar}> {value}, i32 {lane}")
            listed = ", ".join(f"{own} {stem}.{k}" for k, (_, own, _) in enumerate(operands))
            lines.append(f"  {stem}.r = {opcode}{words} {listed}{f' to {result}' * bool(cast_to)}")
            into = f"%{name}" if lane == int(count) - 1 else stem
            lines.append(
                f"  {into} = insertelement <{count} x {result}> {vector}, {result} {stem}.r, i32 {lane}"
            )
            vector = into
        return "\n".join(lines)

    return _LANEWISE.sub(written_out, ir)
