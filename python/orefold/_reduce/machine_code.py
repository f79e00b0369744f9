"""These backends turn a loop's portable IR into machine code, in whichever process runs the pass."""

import re

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock

from orefold import _core
from orefold._reduce.c_library import with_gpu_names
from orefold._reduce.cursors import cpu_cursors, gpu_cursors

PORTABLE_LOOP = "orefold_portable_loop"

_LOOP = "orefold_row_loop"

_ENTRY = f"""
declare void @{PORTABLE_LOOP}(ptr, i64, i64, ptr, ptr, ptr)

define void @{_LOOP}(ptr %block, i64 %first, i64 %step, ptr %arguments, ptr %shapes, ptr %failure) {{
  call void @{PORTABLE_LOOP}(ptr %block, i64 %first, i64 %step, ptr %arguments, ptr %shapes, ptr %failure)
  ret void
}}
"""

_PTX_PREAMBLE = re.compile(r"^\.(version|target|address_size) .*$|^\.extern \.func[^;]*;", re.MULTILINE)
_PTX_LINKAGE = re.compile(r"^\s*\.(extern|visible) (?=\.func)", re.MULTILINE)

_engines: list[llvm.ExecutionEngine] = []  # They own the CPU's code, which the engine may call at any time.


def _cpu_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), 3, jit=True)


def _gpu_machine() -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple("nvptx64-nvidia-cuda").create_target_machine("sm_80", opt=3)


def keep_only(module: llvm.ModuleRef, entry: str) -> None:
    """Makes everything but one function private to the module, and drops what that function does not reach."""
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != entry:
            value.linkage = llvm.Linkage.internal
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(_cpu_machine(), llvm.create_pipeline_tuning_options()))


def _optimised(code: str, cursors: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Links a loop with the device's cursors. No flag allows LLVM to fuse or reorder floating-point operations."""
    module, functions = llvm.parse_assembly(code), llvm.parse_assembly(_ENTRY + cursors)
    for part in (module, functions):
        part.triple, part.data_layout = machine.triple, str(machine.target_data)
    module.link_in(functions)
    keep_only(module, _LOOP)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    return module


def _load_on_cpu(code: str) -> int:
    machine = _cpu_machine()
    engine = llvm.create_mcjit_compiler(_optimised(code, cpu_cursors(), machine), machine)
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address(_LOOP))


def gpu_module(code: str) -> str:
    """Returns the PTX of the engine's kernel with the loop. Its functions are private, so unused ones cost nothing."""
    machine = _gpu_machine()
    loop = machine.emit_assembly(_optimised(with_gpu_names(code), gpu_cursors(), machine))
    return _PTX_LINKAGE.sub("", _core.kernel_ptx() + _PTX_PREAMBLE.sub("", loop))


def entry_point(code: str, for_gpu: bool) -> int:
    """Returns the address of the loop on the CPU, or the handle of its kernel. The bindings call it, and keep that."""
    with global_compiler_lock:  # LLVM is not safe for threads, and Numba may be using it.
        return _core.load_kernel(gpu_module(code)) if for_gpu else _load_on_cpu(code)
