"""The only ways by which text from the input reaches C++: as a checked identifier, or as a string."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from compiler.errors import UserError
from compiler.hlo.ir import Instruction, Module
from compiler.toolchain.guest import LIBRARY

_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,199}")
_KEYWORDS = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires return short signed sizeof static static_assert
    static_cast struct switch template this thread_local throw true try typedef typeid typename typeof union
    unsigned using virtual void volatile wchar_t while xor xor_eq""".split()
)
# The header's own namespaces, and macros that compilers or its includes define.
_TAKEN = frozenset("std hlofuzz main linux unix errno assert stdin stdout stderr NULL EOF".split())
_CALLED = frozenset(("memcpy", "memmove", "memset", *(function[0] for function in LIBRARY)))


def _identifier(word: str, what: str) -> str:
    if not _WORD.fullmatch(word):
        raise UserError(f"{what}: {word!r} is not a C++ identifier")
    if word in _KEYWORDS or word in _TAKEN:
        raise UserError(f"{what}: {word!r} already has a meaning in C++")
    return word


def string_literal(text: str) -> str:
    # Octal escapes end after three digits, and leave no quote, backslash, newline or trigraph.
    plain = (
        chr(c) if 32 <= c < 127 and c not in b'"\\?' else f"\\{c:03o}" for c in text.encode(errors="replace")
    )
    return f'"{"".join(plain)}"'


@dataclass(frozen=True)
class CppClass:
    namespaces: tuple[str, ...]
    name: str
    entry_point: str  # the symbol that the object defines

    @staticmethod
    def parse(qualified: str, entry_point: str | None = None) -> "CppClass":
        what = f"bad class name {qualified!r}"
        parts = [_identifier(part, what) for part in qualified.removeprefix("::").split("::")]
        if entry_point is None:
            entry_point = f"hlofuzz_{_mangled(parts)}"
        elif _identifier(entry_point, "bad entry point") in _CALLED:
            raise UserError(f"bad entry point: compiled code may call the C library's {entry_point}")
        return CppClass(tuple(parts[:-1]), parts[-1], entry_point)

    @property
    def mangled(self) -> str:
        return _mangled((*self.namespaces, self.name))


def _mangled(parts: Iterable[str]) -> str:
    """With lengths, so that a::b_c and a_b::c stay apart."""
    return "".join(f"{len(part)}{part}" for part in parts)


def _usable(names: Sequence[str]) -> list[bool]:
    """Whether each name gives accessors that no earlier name has."""
    taken: set[str] = set()
    verdicts = []
    for name in names:
        methods = {name + suffix for suffix in ("", "_data", "_size", "_count")}
        verdicts.append(taken.isdisjoint(methods))
        taken |= methods if verdicts[-1] else set()
    return verdicts


@dataclass(frozen=True)
class Names:
    """For the named accessors: one name for each array, which is empty if it has none."""

    arguments: tuple[str, ...]
    results: tuple[str, ...]

    def __post_init__(self) -> None:
        for names in (self.arguments, self.results):
            given = [name for name in names if name]
            for name, usable in zip(given, _usable(given), strict=True):
                if not _WORD.fullmatch(name):
                    raise UserError(f"the name {name!r} is not a C++ identifier")
                if not usable:
                    raise UserError(f"the name {name!r} gives the same accessors as an earlier one")

    @staticmethod
    def of(module: Module) -> "Names":
        """From the names of the parameters, and of what the root lists."""
        root = module.entry.root
        return Names(
            _derived(module.entry.parameters), _derived(root.operands if root.opcode == "tuple" else [root])
        )


def _derived(instructions: Iterable[Instruction]) -> tuple[str, ...]:
    names = [
        re.sub(r"[^A-Za-z0-9]", "_", f"{i.name}_{k}" if i.shape.is_tuple else i.name) if i.name else ""
        for i in instructions
        for k in range(len(i.shape.leaves()))
    ]
    pairs = zip(names, _usable(names), strict=True)
    return tuple(name if usable and _WORD.fullmatch(name) else "" for name, usable in pairs)
