"""Reads protocol buffers, such as GraphDefs, from files. It needs no TensorFlow."""

from pathlib import Path
from typing import Any

from google.protobuf import message, text_format

from compiler.errors import LimitError, UserError

Message = Any  # of TensorFlow's protocol buffers, which come without types
_NESTING = 100  # protobuf's binary parser stops there, and TensorFlow passes every graph through it


def read_message(path: Path, empty: Message) -> Message:
    """Text or binary, whatever the file is called."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    try:
        text_format.Parse(data.decode("utf-8-sig"), empty)
        return empty.FromString(empty.SerializeToString())
    except UnicodeDecodeError:
        as_text = "it is not UTF-8"
    except text_format.ParseError as error:
        as_text = ascii(str(error)[:200])[1:-1]
    except (RecursionError, message.Error):
        raise LimitError(f"{path}: its messages nest past the limit of {_NESTING}") from None
    try:
        empty.ParseFromString(data)
    except message.DecodeError:
        raise UserError(f"{path} is not a {empty.DESCRIPTOR.name}, in binary or as text: {as_text}") from None
    return empty
