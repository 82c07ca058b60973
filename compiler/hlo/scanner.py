"""A position in HLO text, and the small things that can be read at one: shapes and attributes."""

import re
from typing import NoReturn

from compiler.errors import InvalidHloError, LimitError, UnsupportedError, UserError
from compiler.hlo import limits
from compiler.hlo.shape import Shape
from compiler.hlo.types import BUFFER, OPAQUE, TOKEN, TUPLE, TYPES, UNSUPPORTED_TYPES

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
NAME = r"%?([A-Za-z_0-9][\w.\-]*+)"
_COMMENT = re.compile(rf'{STRING}|"[^\n]*|(//[^\n]*|/\*.*?(?:\*/|\Z))', re.DOTALL)
_SPACE = re.compile(r"\s*+")
_ARRAY = re.compile(r"\s*+(([a-z]\w*+)\[([^\[\]]*+)\](?:\{([\d, ]*+)(:[^{}]*+)?\})?)")
_TUPLE = re.compile(r"\s*+(b?)\(")
_KEY = re.compile(r"\s*+,\s*+([\w\-]++)\s*+=\s*+")
_FLAT_VALUE = re.compile(rf'{STRING}|\{{(?:[^{{}}"]++|{STRING})*+\}}|[^\s,{{}}"\[(]++(?![\[({{])')
_MESH_GROUPS = re.compile(
    r"(?:\w*mesh|single_device)\[[^\]\n]*+\](?:,\s*+device_ids=[^{\n]*+)?[ \t]*+\{[^{}\n]*+\}"
)
_BRACKET = re.compile(rf"{STRING}|[{{}}()\[\]]")
_WORD = re.compile(r'[^\s,{}()\[\]"]*+')
_ELEMENT_TYPES = {**TYPES, **UNSUPPORTED_TYPES, "token": TOKEN, "opaque": OPAQUE}


def _blank_comment(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0]


class Scanner:
    def __init__(self, text: str, source: str, first_line: int = 1) -> None:
        # Comments become spaces, so that positions stay those of the file.
        self.text = _COMMENT.sub(_blank_comment, text) if "//" in text or "/*" in text else text
        self.source = source
        self.first_line = first_line
        self.position = 0
        self.saw_unsupported_type = False
        self._shapes: dict[str, Shape] = {}

    def fail(self, message: str, at: int | None = None, error: type[UserError] = InvalidHloError) -> NoReturn:
        at = self.after_space(self.position if at is None else at)
        line = self.first_line + self.text.count("\n", 0, at)
        column = at - self.text.rfind("\n", 0, at)
        raise error(f"{self.source}:{line}:{column}: {message}") from None

    def expected(self, what: str) -> NoReturn:
        start = self.after_space(self.position)
        found = self.text[start : start + 30].split("\n")[0].strip()
        self.fail(f"expected {what}, found {repr(found) if found else 'the end of the text'}")

    def after_space(self, at: int) -> int:
        match = _SPACE.match(self.text, at)
        return match.end() if match else at

    def sees(self, pattern: re.Pattern[str]) -> bool:
        return pattern.match(self.text, self.position) is not None

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def need(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        return self.take(pattern) or self.expected(what)

    def skip(self, word: str) -> bool:
        start = self.after_space(self.position)
        found = self.text.startswith(word, start)
        if found:
            self.position = start + len(word)
        return found

    def need_word(self, word: str) -> None:
        if not self.skip(word):
            self.expected(repr(word))

    def sees_shape(self) -> bool:
        return self.sees(_ARRAY) or self.sees(_TUPLE)

    def shape(self, depth: int = 0) -> Shape:
        if match := self.take(_ARRAY):
            shape = self._shapes.get(match[1])
            if shape is None:
                shape = self._shapes[match[1]] = self._array_shape(match)
            return shape
        if depth >= limits.NESTING:
            self.fail(f"tuples nest past the limit of {limits.NESTING}", error=LimitError)
        type_ = BUFFER if self.need(_TUPLE, "a shape such as f32[2,3]")[1] else TUPLE
        elements: list[Shape] = []
        while not self.skip(")"):
            if elements:
                self.need_word(",")
            elements.append(self.shape(depth + 1))
        return Shape(type_, (), tuple(elements))

    def _array_shape(self, match: re.Match[str]) -> Shape:
        _, name, sizes, order, details = match.groups()
        at = match.start()
        if name not in _ELEMENT_TYPES:
            self.fail(f"unknown element type {name[:40]!r}", at)
        if "?" in sizes:
            self.fail("a dynamic dimension needs a bound, as in f32[<=8]", at, UnsupportedError)
        dims = self._naturals(sizes.replace("<=", ""), at)
        dynamic = tuple(axis for axis, size in enumerate(sizes.split(",")) if "<=" in size)
        self.saw_unsupported_type |= name in UNSUPPORTED_TYPES
        if len(dims) > limits.RANK:
            self.fail(f"rank {len(dims)} is past the limit of {limits.RANK}", at, LimitError)
        layout = None if order is None else self._naturals(order, at)
        if layout is not None and sorted(layout) != list(range(len(dims))):
            self.fail(f"the layout {{{order}}} must list each of {len(dims)} dimensions once", at)
        return Shape(_ELEMENT_TYPES[name], dims, (), layout, details or "", dynamic)

    def _naturals(self, text: str, at: int) -> tuple[int, ...]:
        words = [word.strip() for word in text.split(",")] if text.strip() else []
        if not all(word.isascii() and word.isdigit() and len(word) < 19 for word in words):
            self.fail(f"expected sizes such as 2,3, found {text[:40]!r}", at)
        return tuple(map(int, words))

    def bracketed(self) -> str:
        """The text from the opening bracket here through the one that closes it."""
        start, depth = self.position, 0
        for match in _BRACKET.finditer(self.text, start):
            depth += (match[0] in "{([") - (match[0] in "})]")
            if depth == 0:
                self.position = match.end()
                return self.text[start : self.position]
        self.fail("this bracket is never closed", start)

    def attributes(self) -> dict[str, tuple[str, int]]:
        """Each `, key=value` that follows, with the value's text and position."""
        found: dict[str, tuple[str, int]] = {}
        while key := self.take(_KEY):
            start = self.position
            if key[1] == "literal" and self.sees_shape():  # such as s32[2] {1, 2}
                self.shape()
                self.position = self.after_space(self.position)
            if not (self.take(_MESH_GROUPS) or self.take(_FLAT_VALUE)):
                # Such as {{0,1},{2,3}} or [2,2]<=[4]: words and brackets with no space between.
                while self.take(_WORD) and self.text.startswith(tuple("{(["), self.position):
                    self.bracketed()
            if self.position == start:
                self.expected(f"a value for {key[1]}")
            if key[1] in found:
                self.fail(f"attribute {key[1]} is given twice", key.start(1))
            found[key[1]] = self.text[start : self.position], start
        return found
