"""Inside the sandbox: IREE's runtime. This may run on another Python, and needs only iree-base-runtime."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from iree import runtime
from iree.runtime.dtypes import map_dtype_to_hal_element_type

Enter = Callable[[str, float], None]
Buffer = tuple[str, tuple[int, ...], bytes]  # dtype, dimensions, contents
_M_PERTURB = -6


def _contents(view: Any) -> bytes:
    size = view.byte_length
    return bytes(view.map().asarray([size], np.dtype(np.uint8)).tobytes()) if size else b""


class Driver:
    def start(self, _: Enter, flags: Sequence[str]) -> None:
        """From here on malloc fills its blocks, so an element that is never written is not zero by luck."""
        ctypes.CDLL(None).mallopt(_M_PERTURB, 0xA5)

    def _argument(self, device: Any, buffer: Buffer) -> Any:
        name, dims, contents = buffer
        element_type = map_dtype_to_hal_element_type(getattr(ml_dtypes, name, name))
        if element_type is None:
            raise NotImplementedError(f"IREE's runtime has no element type for {name}")
        copy = device.allocator.allocate_buffer_copy(
            runtime.MemoryType.DEVICE_LOCAL,
            runtime.BufferUsage.DEFAULT,
            device,
            np.frombuffer(contents, np.uint8),
        )
        return runtime.HalBufferView(copy, dims, element_type)

    def run(
        self, enter: Enter, bytecode: bytes, name: str, inputs: Sequence[Sequence[Buffer]], seconds: float
    ) -> list[list[bytes]]:
        """Gives each input's results. IREE may use an argument's buffer for a result, so each is a copy."""
        enter("load", seconds)
        instance, device = runtime.VmInstance(), runtime.get_device("local-sync", cache=False)
        module = runtime.VmModule.copy_buffer(instance, bytecode)
        all_arguments = [[self._argument(device, buffer) for buffer in buffers] for buffers in inputs]
        enter("run", seconds)  # making the context runs the module's initializers
        context = runtime.VmContext(instance, [runtime.create_hal_module(instance, device), module])
        rows = []
        for views in all_arguments:
            arguments, results = runtime.VmVariantList(len(views)), runtime.VmVariantList(1)
            for view in views:
                arguments.push_ref(view)
            context.invoke(module.lookup_function(name), arguments, results)
            rows.append(
                [_contents(results.get_as_object(k, runtime.HalBufferView)) for k in range(len(results))]
            )
        return rows


def load() -> Driver:
    return Driver()
