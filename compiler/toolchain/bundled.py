"""The LLVM inside llvmlite."""

from functools import cache
from typing import Any

import llvmlite.binding as llvm

from compiler.toolchain.llvm import BadIrError, Handle
from compiler.toolchain.options import LlvmOptions, for_target

VERSION = ".".join(map(str, llvm.llvm_version_info))


@cache
def _machine(triple: str, cpu: str, features: str, opt: int, abi: str = "") -> Any:
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=opt, reloc="pic", codemodel="small", abiname=abi
    )


class Bundled:
    def __init__(self, abi: str = "") -> None:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        self._abi = abi

    def machine(self, options: LlvmOptions) -> Any:
        return _machine(options.triple, options.cpu, options.all_features, options.opt, self._abi)

    def set_flags(self, flags: tuple[str, ...]) -> None:
        for flag in flags:
            llvm.set_option("hlofuzz", flag)

    def print_flags(self) -> None:
        self.set_flags(("-help-hidden",))

    def parse(self, ir: str, options: LlvmOptions) -> Handle:
        complete = for_target(ir, options, str(self.machine(options).target_data))
        try:
            module = llvm.parse_assembly(complete, llvm.create_context())
            module.verify()
        except RuntimeError as error:
            raise BadIrError(str(error)) from None
        return module

    def optimize(self, module: Handle, options: LlvmOptions) -> Handle:
        tuning = llvm.create_pipeline_tuning_options(options.opt)
        tuning.loop_vectorization = tuning.slp_vectorization = options.opt > 1  # as `opt` does
        builder = llvm.create_pass_builder(self.machine(options), tuning)
        manager = builder.getModulePassManager()
        manager.add_verifier()
        manager.run(module, builder)
        return module

    def text(self, module: Handle) -> str:
        return str(module)

    def emit(self, module: Handle, options: LlvmOptions, assembly: bool = False) -> bytes:
        machine = self.machine(options)
        return machine.emit_assembly(module).encode() if assembly else bytes(machine.emit_object(module))
