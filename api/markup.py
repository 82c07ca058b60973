"""Highlighted HLO, and diffs."""

import difflib
import re
from typing import ClassVar, NamedTuple

from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import RegexLexer
from pygments.token import Comment, Keyword, Name, Number, String, Text

_HIGHLIGHTED_CHARACTERS = 50_000
_COMPARED_LINES, _SHOWN_LINES = 3000, 600
_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk", " ": "same"}


class _HloLexer(RegexLexer):
    tokens: ClassVar = {
        "root": [
            (r"//.*", Comment),
            (r'"[^"\n]*"', String),
            (r"(?:HloModule|ENTRY|ROOT)\b", Keyword),
            (r"(?:pred|token|[a-z]{1,2}\d+\w*)\[[\d,]*\]", Keyword.Type),
            (r"[a-z][\w-]*(?=\()", Name.Function),
            (r"\w+(?==)", Name.Attribute),
            (r"-?(?:\d[\d.]*(?:e[-+]?\d+)?|inf|nan)\b|(?:true|false)\b", Number),
            (r"[\w.-]+|\s+|.", Text),
        ]
    }


def hlo(text: str) -> str:
    if len(text) > _HIGHLIGHTED_CHARACTERS:
        return text
    return Markup(highlight(text, _HloLexer(), HtmlFormatter(nowrap=True)))  # Pygments escapes


class DiffLine(NamedTuple):
    kind: str
    text: str


def _lines(text: str) -> list[str]:
    """Without the comments that LLVM puts after labels, which change with every block."""
    return [re.sub(r"\s+; preds = .*", "", line) for line in text.splitlines()[:_COMPARED_LINES]]


def diff(before: str, after: str) -> list[DiffLine]:
    lines = list(difflib.unified_diff(_lines(before), _lines(after), lineterm=""))[2:]
    shown = [DiffLine(_LINE_KINDS[line[0]], line) for line in lines[:_SHOWN_LINES]]
    is_cut = len(lines) > _SHOWN_LINES or max(before.count("\n"), after.count("\n")) > _COMPARED_LINES
    return shown + [DiffLine("hunk", "… download the two files for the rest")] * is_cut
