"""Dataclasses as JSON text, so that a new field with a default needs no migration."""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter

T = TypeVar("T")


@cache
def _adapter(type_: Any) -> TypeAdapter[Any]:
    # A dataclass takes a configuration only from something around it.
    return TypeAdapter(tuple[type_], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


def encode(value: object) -> str:
    return _adapter(cast(Any, type(value))).dump_json((value,)).decode()


def decode(type_: type[T], text: str) -> T:
    return cast(T, _adapter(cast(Any, type_)).validate_json(text)[0])
