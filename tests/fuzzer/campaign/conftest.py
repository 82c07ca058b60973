from tests.fuzzer.store.fixtures import *  # noqa: F403
