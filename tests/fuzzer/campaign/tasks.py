"""Tasks for a worker process, which must be able to import them."""

import os
import time

from fuzzer.campaign.process import report_progress


def describe(variable, _):
    return os.getpid(), os.environ.get(variable)


def wait_for_stop(_, should_stop):
    while not should_stop():
        time.sleep(0.01)


def examine_slowly(upload, should_stop):
    """A program with a loop takes until the worker is stopped, and any other agrees at once."""
    from fuzzer.triage.examine import Examined

    if "while" in upload.case.text:
        report_progress("looping")
        wait_for_stop(None, should_stop)
    return Examined("agree", "")
