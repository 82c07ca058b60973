"""Inside the sandbox: compiles HLO or StableHLO text with XLA:CPU and runs it.

This may run on another Python, and needs only jax, from 0.4.30 on. Exported reproducers include it.
"""

import importlib
import os
from collections.abc import Callable, Sequence
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jaxlib.version
import ml_dtypes
import numpy as np

Enter = Callable[[str, float], None]
Buffer = tuple[str, tuple[int, ...], bytes]  # dtype, dimensions, contents


def find_in_jaxlib(name: str) -> Any:
    """jaxlib has moved these between its modules from release to release."""
    for module in ("_hlo", "_jax", "xla_extension", "xla_client"):
        try:
            found = getattr(importlib.import_module(f"jaxlib.{module}"), name, None)
        except ImportError:
            continue
        if found is not None:
            return found
    raise ImportError(f"jaxlib {jaxlib.version.__version__} has no {name}")


def _array(buffer: Buffer) -> Any:
    name, dims, contents = buffer
    return np.frombuffer(contents, getattr(ml_dtypes, name, name)).reshape(dims)


class Driver:
    def __init__(self) -> None:
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        self._backends = importlib.import_module("jax._src.xla_bridge")
        self._parse, self._computation = (
            find_in_jaxlib("hlo_module_from_text"),
            find_in_jaxlib("XlaComputation"),
        )
        self._to_mlir = find_in_jaxlib("mlir").xla_computation_to_mlir_module
        self._options = find_in_jaxlib("CompileOptions")
        try:
            self._hooks: Any = importlib.import_module("jax.extend.xla")
        except ImportError:
            self._hooks = None
        self._replacement: bytes | None = None
        self._hooked = False

    def describe(self, _: Enter) -> tuple[str, bool]:
        """The version, and whether it can run an already optimized module as it stands."""
        return jaxlib.version.__version__, hasattr(self._hooks, "register_hlo_module_transformation")

    def start(self, _: Enter, flags: Sequence[str]) -> None:
        os.environ["XLA_FLAGS"] = " ".join(flags)

    def compile(self, text: str, overrides: dict[str, Any], optimized: str | None) -> Any:
        client, options = self._backends.get_backend("cpu"), self._options()
        options.env_option_overrides = list(overrides.items())
        self._replacement = self._parse(optimized).as_serialized_hlo_module_proto() if optimized else None
        if optimized and not self._hooked:
            stage, self._hooked = self._hooks.PipelineStage.POST_SCHEDULER, True
            self._hooks.register_hlo_module_transformation(
                lambda _: self._replacement, name="hlofuzz", stage=stage
            )
        module = text
        if text.lstrip().startswith("HloModule"):  # anything else is StableHLO already
            module = self._to_mlir(self._computation(self._parse(text).as_serialized_hlo_module_proto()))
        if hasattr(client, "compile_and_load"):
            return client.compile_and_load(
                module, find_in_jaxlib("DeviceList")(tuple(client.devices()[:1])), options
            )
        return client.compile(module, options)

    def run(
        self,
        enter: Enter,
        text: str,
        overrides: dict[str, Any],
        inputs: Sequence[Sequence[Buffer]],
        seconds: tuple[float, float] = (0, 0),
        optimized: str | None = None,
    ) -> list[list[bytes]]:
        """With `optimized`, that module runs in place of `text`, which only has its signature."""
        enter("compile", seconds[0])
        executable = self.compile(text, overrides, optimized)
        enter("run", seconds[1])
        results = []
        for arguments in inputs:
            running = executable.execute_sharded([jax.device_put(_array(buffer)) for buffer in arguments])
            results.append(
                [np.asarray(x).tobytes() for (x,) in running.disassemble_into_single_device_arrays()]
            )
        return results


def load() -> Driver:
    return Driver()
