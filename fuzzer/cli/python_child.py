"""The far side of the `hlofuzz` package: reads pickled requests, and writes progress and replies."""

import os
import pickle
import signal
import sys
from typing import BinaryIO

from compiler.errors import UserError
from fuzzer.targets.registry import close_targets
from fuzzer.triage.python_check import Request, answer


def _serve(requests: BinaryIO, replies: BinaryIO) -> None:
    def send(message: object) -> None:
        pickle.dump(message, replies)
        replies.flush()

    while True:
        try:
            fields = pickle.load(requests)
        except EOFError:  # the caller has gone
            return
        os.chdir(fields.pop("folder"))  # a target may be named by a relative path
        try:
            send(answer(Request(**fields), send))
        except UserError as error:
            send({"error": str(error)})


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nothing else may write among the replies
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        _serve(sys.stdin.buffer, replies)
    finally:
        close_targets()
