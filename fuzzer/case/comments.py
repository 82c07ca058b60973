"""Reads the `// hlofuzz NAME: VALUE` lines of a case.

A line that was meant as one is either used or refused. To pass over it would run the case on other
inputs, or on another target, than its author intended.
"""

import difflib
import hashlib
import json
import re
from collections.abc import Iterator, Sequence

from compiler.errors import InvalidHloError, UserError
from compiler.hlo.pasted import Excerpt

FORMAT = 1
_NAMES = ("format", "target", "version", "settings", "seed", "npz", "stablehlo")
_ARGUMENT = re.compile(r"arg(?:0|[1-9][0-9]{0,8})")
# Loose on purpose, so that it also finds lines that are written wrongly.
_LINE = re.compile(
    r"(?P<marker>//|#|/\*|^)[ \t]*+(?P<product>h[a-z]{1,3}[-_ ]?fu[a-z]{1,2}+)[ \t:_-]++"
    r"(?P<name>\w{1,40}+)[ \t]*+(?P<separator>[:=]?)[ \t]*+(?P<value>[^\n]*+)",
    re.I | re.M,
)
_ENTRY = re.compile(r"^[ \t]*+ENTRY (?s:.*?)^[ \t]*+\}", re.M)
_LAST_BRACE = re.compile(r"(?s:.*)^(?![ \t]*+//)[^\n]*\}[ \t]*+$", re.M)


def _split_after_module(text: str) -> tuple[str, str]:
    """The text up to the end of the last line of code that ends in a brace, and the rest."""
    end = match.end() if (match := _LAST_BRACE.match(text)) else 0
    return text[:end], text[end:]


def text_around(excerpts: Sequence[Excerpt], index: int) -> str:
    """The text whose comments belong to one module. Those between two modules belong to the second."""
    before, own = excerpts[index].preamble, excerpts[index].text
    if index > 0:
        _, before = _split_after_module(before)
    if index < len(excerpts) - 1:
        own, _ = _split_after_module(own)
    return f"{before}\n{own}"


def _is_known(name: str) -> bool:
    return name in _NAMES or bool(_ARGUMENT.fullmatch(name))


def _fields(text: str) -> Iterator[tuple[str, str]]:
    for line in _LINE.finditer(text):
        name, written = line["name"].lower(), line[0].strip()[:60]
        in_comment, has_separator = line["marker"] == "//", bool(line["separator"])
        signs = (in_comment, has_separator, _is_known(name))
        if sum(signs) < 2:  # prose about hlofuzz
            continue
        if not _is_known(name):
            close = difflib.get_close_matches(name, [*_NAMES, "arg0"], n=1)
            advice = f"did you mean {close[0]}?" if close else f"there are {', '.join(_NAMES)}, arg0, arg1..."
            raise UserError(f"`{written}`: a case has no field {name}; {advice}")
        if (line["marker"], line["product"].lower(), line["separator"]) != ("//", "hlofuzz", ":"):
            raise UserError(f"`{written}`: write this line as `// hlofuzz {name}: VALUE`")
        yield name, line["value"].strip()


def read_fields(text: str, source: str) -> dict[str, str]:
    """Each field's value, wherever in the text its line stands."""
    fields: dict[str, str] = {}
    try:
        for name, value in _fields(text):
            if (first := fields.setdefault(name, value)) != value:
                raise UserError(f"{name} is given twice, as `{first[:40]}` and `{value[:40]}`; keep one")
            if name == "format" and value != str(FORMAT):
                raise UserError(f"the case has format {value[:20]}; this release reads format {FORMAT}")
    except UserError as error:
        raise InvalidHloError(f"{source}: {error}") from None
    return fields


def _digest(hlo: str) -> str:
    """Of a printed module, whatever pasting does to its spaces or puts after it."""
    end = entry.end() if (entry := _ENTRY.search(hlo)) else len(hlo)
    return hashlib.sha256("".join(hlo[:end].split()).encode()).hexdigest()[:16]


def write_original(stablehlo: str, hlo: str) -> str:
    """The `stablehlo` field: the text on one line, and a hash that ties it to the HLO below it."""
    # Escaped, so that a FileCheck line in the text is not taken for the start of the module.
    return f"{_digest(hlo)} " + json.dumps(stablehlo).replace("HloModule", r"\u0048loModule")


def read_original(field: str, hlo: str, source: str) -> str:
    digest, _, quoted = field.partition(" ")
    try:
        if digest == _digest(hlo) and quoted.startswith('"'):
            return str(json.loads(quoted))
    except ValueError:
        pass
    raise InvalidHloError(
        f"{source}: the `// hlofuzz stablehlo:` line no longer belongs to this module, since one of them "
        "has been edited; delete the line to run the HLO alone"
    )
