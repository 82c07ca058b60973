"""Tasks for a worker process, which must be able to import them."""

import os
import time


def describe(variable, _):
    return os.getpid(), os.environ.get(variable)


def wait_for_stop(_, should_stop):
    while not should_stop():
        time.sleep(0.01)
