"""Inside the sandbox: the driver, with the requests that no reproducer needs.

Like the driver, this may run on another Python, and needs only jax.
"""

import contextlib
import gc
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jaxlib.version
import numpy as np

Enter = Callable[[str, float], None]
_DRIVER = runpy.run_path(str(Path(__file__).with_name("driver.py")))
_find, _Program = _DRIVER["find_in_jaxlib"], _DRIVER["Program"]


class Server:
    def __init__(self, platform: str) -> None:
        self._driver = _DRIVER["Driver"](platform)
        self.start, self.run = self._driver.start, self._driver.run

    def describe(self, _: Enter) -> tuple[str, bool]:
        """The version, and whether it lets us see and replace a module between its passes."""
        return jaxlib.version.__version__, hasattr(self._driver.hooks, "register_hlo_module_transformation")

    def optimize(self, enter: Enter, fields: dict[str, Any], seconds: float) -> tuple[str, Any, Any]:
        """Stops after the HLO passes. Gives the module, and the shardings of its arguments and results."""
        seen = []

        def stop(proto: bytes) -> bytes:
            seen.append(_find("HloModule").from_serialized_hlo_module_proto(proto))
            raise InterruptedError

        try:
            with self._driver.transforming("PRE_SCHEDULER", stop):
                self._driver.compile(enter, _Program(**fields), seconds)
        except Exception:
            if not seen:
                raise
        module, options = seen[0], _find("HloPrintOptions")()
        options.print_large_constants, options.print_metadata = True, False
        sides = module.spmd_parameters_shardings or [], filter(None, [module.spmd_output_sharding])
        given, returned = ([str(_find("HloSharding").from_proto(x)) for x in side] for side in sides)
        return module.to_string(options), given, returned

    def interpret(self, enter: Enter, text: str, seconds: float) -> list[bytes]:
        """The results of HLO that has no parameters, by StableHLO's reference interpreter."""
        from jaxlib.mlir import passmanager
        from jaxlib.mlir.dialects import stablehlo

        converted = self._driver.stablehlo(enter, _Program(text, {}), seconds)
        stablehlo.register_stablehlo_passes()
        with _DRIVER["parsed_mlir"](converted) as (ir, module):
            passes = "chlo-legalize-to-stablehlo,stablehlo-legalize-deprecated-ops"  # such as topk and dot
            passmanager.PassManager.parse(f"builtin.module(func.func({passes}))").run(module.operation)
            enter("run", seconds)
            return [np.array(ir.DenseElementsAttr(x)).tobytes() for x in stablehlo.eval_module(module, [])]

    def run_script(self, enter: Enter, source: str, seconds: float) -> list[list[list[bytes]]]:
        """Runs what `plain_jax` wrote, and gives its `result` as `run` would."""
        import jax

        enter("compile", seconds)
        jax.config.update("jax_enable_x64", False)  # as for a user
        names: dict[str, Any] = {}
        exec(source, names)
        return [[[np.asarray(x).tobytes() for x in jax.tree.leaves(names["result"])]]]


def load(platform: str) -> Server:
    """Each crash costs a new process, forked from this one. So what they all need is loaded here."""
    server = Server(platform)
    with contextlib.suppress(Exception):  # an old release has no Shardy
        _DRIVER["with_shardy_ops"]("module {}")
    gc.freeze()  # or the first collection in a child would copy every page of the heap
    return server
