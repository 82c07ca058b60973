"""Finds the modules in text as people save and paste it: logs, mail, Markdown, bug reports."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from compiler.errors import InvalidHloError, LimitError, UserError
from compiler.hlo import limits
from compiler.hlo.ir import Module
from compiler.hlo.parser import parse

_LINE_END = re.compile(r"\r\n?")
# What web pages and terminals slip into copied text. Each becomes a space or nothing.
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u3000]")
_INVISIBLE = re.compile("[\ufeff\u200b\u2060]|\x1b\\[[0-9;]*m")
# Mail quoting, a Markdown fence, or a logger's `file.cc:123]`.
_PREFIX = re.compile(
    r"^(?:[ \t]*+>)*+(?:[ \t]*+(?:```|~~~)\w*+|[^\n\"={}]{0,200}?\.(?:cc|cpp|h|py):\d++\])?", re.M
)
_HEADER = re.compile(r"\bHloModule[ \t]++%?[\w.\-]++:?(?=[ \t]*+(?:[,\n]|//|/\*|ENTRY\b|\S++ \{|\Z))")
_MODULE_NAME = re.compile(r"\s*+(?:HloModule +%?|module +@)([\w.\-]{1,80})")
_HEADERLESS = re.compile(
    r"^[ \t]*+(?:ENTRY[ \t]++)?%?[\w.\-]++[ \t]*+(?:\([^\n]*->[^\n{]*+(?:\{[\d,]++\}[^\n{]*+)*+)?\{",
    re.M,
)
_BODY = re.compile(r"\{\s*+(?://[^\n]*+\s*+)*+(?:ROOT\s++)?%?[\w.\-]++\s*+=\s*+[a-z]\w*+\[|\bENTRY\s")


@dataclass(frozen=True)
class Excerpt:
    """One module's text, with what preceded its lines blanked, so that columns are the file's."""

    text: str
    source: str
    line: int
    preamble: str  # what stands between the previous module's header and this one's

    def parse(self) -> Module:
        return parse(self.text, self.source, self.line)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limits.TEXT_BYTES + 1)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    return decode(data, str(path))


def decode(data: bytes, source: str) -> str:
    if len(data) > limits.TEXT_BYTES:
        raise LimitError(f"{source}: the text is past the limit of {limits.TEXT_BYTES >> 20} MiB")
    if b"\0" in data:
        raise InvalidHloError(f"{source}: this is binary or UTF-16; save the HLO as UTF-8 text")
    # HLO itself is ASCII, so a stray byte can matter only as a syntax error with a position.
    return data.decode("utf-8-sig", errors="replace")


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _without_own_prefix(text: str) -> str:
    """Any other logger's prefix shows in what precedes `HloModule`, if the next line repeats it."""
    header = _HEADER.search(text)
    if header is None:
        return text
    prefix = text[text.rfind("\n", 0, header.start()) + 1 : header.start()].strip()
    if not prefix or len(prefix) > 200 or prefix.startswith("//"):
        return text
    pattern = re.compile(r"^[ \t]*+" + re.sub(r"\d+", r"\\d++", re.escape(prefix)), re.M)
    following = pattern.search(text, header.end())
    if following is None or text.count("\n", header.end(), following.start()) > 2:
        return text
    return pattern.sub(_blank, text)


def plain(text: str) -> str:
    """The text with Unix line ends, and without the characters that copying slips in."""
    return _INVISIBLE.sub("", _ODD_SPACE.sub(" ", _LINE_END.sub("\n", text)))


def find_modules(text: str, source: str) -> list[Excerpt]:
    text = _without_own_prefix(_PREFIX.sub(_blank, plain(text)))
    starts = [
        header.start()
        for header in _HEADER.finditer(text)
        if "//" not in text[max(header.start() - 200, 0) : header.start()].rpartition("\n")[2]
    ]
    if len(starts) > 1:  # prose may name a module without showing it
        ends = [*starts[1:], len(text)]
        shown = [s for s, end in zip(starts, ends, strict=True) if _BODY.search(text, s, end)]
        starts = shown or starts[:1]
    if not starts:
        first = _HEADERLESS.search(text)
        starts = [first.start() if first else 0]
    excerpts, line, previous = [], 1, 0
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        line += text.count("\n", previous, start)
        indent = " " * (start - text.rfind("\n", previous, start) - 1 if start else 0)
        excerpts.append(Excerpt(indent + text[start:end], source, line, text[previous:start]))
        previous = start
    return excerpts


class SeveralModulesError(UserError):
    """The user has yet to pick one. A page can offer the `labels` to choose from."""

    def __init__(self, labels: Sequence[str], source: str) -> None:
        self.labels, self._source = labels, source
        listed = ", ".join([*labels[:12], "..."] if len(labels) > 12 else labels)
        super().__init__(
            f"{source} holds {len(labels)} modules ({listed}); "
            f"pick one with --module 1 to {len(labels)}, or --module -1 for the last"
        )

    def __reduce__(self) -> tuple[type, tuple[Sequence[str], str]]:
        return type(self), (self.labels, self._source)


def module_label(text: str, line: int) -> str:
    """For a module of HLO or StableHLO that starts on this line of a file."""
    named = _MODULE_NAME.match(text)
    return f"{named[1]} at line {line}" if named else f"line {line}"


def chosen_index(labels: Sequence[str], source: str, number: int | None) -> int:
    """Which of the labelled modules `--module` means: it counts from 1, or back from -1 for the last."""
    count = len(labels)
    if number is None:
        if count > 1:
            raise SeveralModulesError(labels, source)
        return 0
    if not 1 <= abs(number) <= count:
        raise UserError(f"{source} has no module {number}; it holds {count}")
    return number - 1 if number > 0 else count + number


def choose_module(text: str, source: str, number: int | None = None) -> Excerpt:
    found = find_modules(text, source)
    return found[chosen_index([module_label(each.text, each.line) for each in found], source, number)]


def read_module(path: Path, number: int | None = None) -> Module:
    return choose_module(read_text(path), str(path), number).parse()
