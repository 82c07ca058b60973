import pytest

from fuzzer.targets.iree.target import IreeTarget
from fuzzer.targets.registry import open_target


@pytest.fixture
def iree():
    if not IreeTarget.installed():
        pytest.skip("IREE is not installed")
    return open_target("iree")


@pytest.fixture
def buggy_iree(iree):
    if iree.version != "3.14.0":
        pytest.skip("these are the bugs of IREE 3.14.0")
    return iree
