import signal

import pytest

from fuzzer.targets.sandbox import client
from fuzzer.targets.sandbox.client import Sandbox
from fuzzer.targets.trial import Ending, died

DRIVER = """
import ctypes, os, subprocess, sys, threading

class Driver:
    def start(self, enter, flags): self.flags = flags
    def who(self, enter): return os.getpid(), self.flags
    def segfault(self, enter):
        enter("run", 5)
        ctypes.string_at(8)
    def spin(self, enter):
        enter("compile", 0.2)
        while True: pass
    def deadlock(self, enter): threading.Event().wait()
    def use_a_tool(self, enter):
        return subprocess.call([sys.executable, "-c", "import time\\nwhile time.process_time() < 0.6: pass"])
    def hoard(self, enter): return len(bytearray(1 << 30))

def load(): return Driver()
"""


@pytest.fixture
def sandbox(tmp_path):
    (tmp_path / "driver.py").write_text(DRIVER)
    sandbox = Sandbox(str(tmp_path / "driver.py"), (), memory=200 << 20)
    yield sandbox
    sandbox.close()


def test_a_process_serves_one_set_of_flags(sandbox):
    first, other, again = (sandbox.call(flags, "who").value for flags in (("-a",), ("-b",), ("-a",)))
    assert first == again and other[0] != first[0] and other[1] == ("-b",)
    assert sandbox.call(("-a",), "who", fresh=True).value[0] != first[0]


def test_failures_are_results_and_work_goes_on(sandbox):
    crash, hang = died(sandbox.call((), "segfault")), died(sandbox.call((), "spin"))
    assert (crash.ending, crash.phase) == (Ending.CRASHED, "run") and crash.detail.startswith("SIGSEGV")
    assert (hang.ending, hang.phase) == (Ending.TIMED_OUT, "compile") and sandbox.cpu_seconds > 0.15
    assert sandbox.call((), "hoard").error == "MemoryError"
    assert not sandbox.call((), "who").failed


def test_a_deadlock_is_not_waited_out_but_a_busy_tool_is(sandbox, monkeypatch):
    monkeypatch.setattr(client, "_IDLE_SECONDS", 0.1)
    deadlock = died(sandbox.call((), "deadlock", seconds=1e6))
    assert deadlock.ending is Ending.TIMED_OUT and deadlock.detail.startswith("stalled")
    assert sandbox.call((), "use_a_tool").value == 0


def test_it_outlives_its_own_server(sandbox):
    sandbox.call((), "who")
    sandbox._process.send_signal(signal.SIGKILL)
    sandbox._process.wait()
    assert not sandbox.call((), "who").failed
