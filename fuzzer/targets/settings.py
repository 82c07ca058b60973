"""One way to drive a target, and its flat form for files, the command line and the database."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, ClassVar, Self

from compiler.errors import UserError

Values = Mapping[str, Any]  # settings by name; those that the user gives are *pins*

_TYPE_NAMES = {bool: "true or false", int: "an integer", str: "text", tuple: "a list"}


@dataclass(frozen=True)
class Settings:
    """Each target has a subclass, whose fields are booleans, integers, strings or tuples of strings."""

    CHOICES: ClassVar[Mapping[str, Sequence[Any]]] = {}  # for a value, or for each item of a tuple
    PATTERNS: ClassVar[Mapping[str, str]] = {}  # likewise
    ALWAYS_RECORDED: ClassVar[tuple[str, ...]] = ()  # even when they have their defaults
    KEPT_IN_REDUCTION: ClassVar[tuple[str, ...]] = ()  # their defaults are no simpler

    @classmethod
    @cache
    def defaults(cls) -> Values:
        return {each.name: each.default for each in fields(cls)}

    @classmethod
    def validated(cls, name: str, value: Any) -> Any:
        """Checks a value from outside, and gives it with the type that it has inside."""
        if name not in cls.defaults():
            raise UserError(f"there is no setting {name!r} here; there are {', '.join(cls.defaults())}")
        value, wanted = tuple(value) if isinstance(value, list) else value, type(cls.defaults()[name])
        if type(value) is not wanted:
            raise UserError(f"setting {name} must be {_TYPE_NAMES[wanted]}, not {value!r}")
        choices, pattern = cls.CHOICES.get(name), cls.PATTERNS.get(name)
        for item in value if wanted is tuple else [value]:
            if choices and item not in choices:
                is_range = isinstance(choices, range)
                listed = f"{choices[0]} to {choices[-1]}" if is_range else ", ".join(map(str, choices))
                raise UserError(f"setting {name} cannot be {item!r}; it takes {listed}")
            if pattern and not (isinstance(item, str) and re.fullmatch(pattern, item)):
                raise UserError(f"setting {name} cannot be {item!r}")
        return value

    @classmethod
    def parsed(cls, name: str, word: str) -> Any:
        """A value as the command line spells it. A list's items are separated by commas."""
        wanted: type = type(cls.defaults().get(name))
        if wanted is tuple:
            return cls.validated(name, tuple(filter(None, word.split(","))))
        if wanted is bool:
            return cls.validated(name, {"true": True, "false": False, "": True}.get(word.lower(), word))
        return cls.validated(name, int(word) if wanted is int and re.fullmatch("[0-9]{1,30}", word) else word)

    @classmethod
    def of(cls, values: Values) -> Self:
        return cls(**{name: cls.validated(name, value) for name, value in values.items()})

    def updated(self, values: Values) -> Self:
        return replace(self, **values)

    def pinned(self, pins: Values) -> Self:
        return self.updated(pins)

    def keeps(self, pins: Values) -> bool:
        """Whether they are as the pins ask. A pinned list may have more items."""
        held = ((value, getattr(self, name)) for name, value in pins.items())
        return all(set(pin) <= set(value) if isinstance(pin, tuple) else pin == value for pin, value in held)

    def unusual(self) -> dict[str, Any]:
        own = vars(self)
        return {name: own[name] for name, default in self.defaults().items() if own[name] != default}

    def record(self) -> dict[str, Any]:
        """What a case file holds."""
        return {name: getattr(self, name) for name in self.ALWAYS_RECORDED} | self.unusual()

    def labels(self) -> list[str]:
        """What a hunt's statistics count these settings under."""
        recorded = self.record().items()
        return [name if isinstance(value, tuple) else f"{name}={value}" for name, value in recorded]

    def require_safe(self, pins: Values) -> None:
        """Raises UserError for what only the command line may ask for, unless `pins` repeats it."""

    def simpler(self) -> Iterator[Self]:
        """Candidates for the reducer: these settings with one thing more ordinary."""
        for name, value in self.unusual().items():
            if name not in self.KEPT_IN_REDUCTION:
                for k in range(len(value)) if isinstance(value, tuple) else ():
                    yield self.updated({name: value[:k] + value[k + 1 :]})
                yield self.updated({name: self.defaults()[name]})

    def complexity(self) -> tuple[int, ...]:
        """The reducer takes only settings for which this is less."""
        values = [value for name, value in self.unusual().items() if name not in self.KEPT_IN_REDUCTION]
        return len(values), sum(len(str(value)) for value in values)


def describe(values: Values) -> str:
    def word(value: Any) -> str:
        if isinstance(value, tuple | list):
            return ",".join(value)
        return str(value).lower() if isinstance(value, bool) else str(value)

    return " ".join(f"{name}={word(value)}" for name, value in values.items())


def with_tuples(values: Values) -> Values:
    """Settings are hashed, and JSON has made lists of their tuples."""
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
