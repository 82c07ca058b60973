import pytest

from fuzzer.targets.registry import open_target
from tests.support import NEWEST_JAX_PYTHON, needs_newest_xla, needs_xla


@pytest.fixture(
    params=[
        pytest.param("xla", marks=needs_xla, id="installed"),
        pytest.param(f"xla:{NEWEST_JAX_PYTHON}", marks=needs_newest_xla, id="newest"),
    ]
)
def xla(request):
    """Each jaxlib at hand."""
    return open_target(request.param)
