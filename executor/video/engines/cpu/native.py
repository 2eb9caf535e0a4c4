"""Compiles a kernel with Numba once for each machine, and afterwards loads it without Numba.

Later processes link the machine code with llvmlite alone and call it through ctypes, which releases
the GIL. For that to work a kernel takes only integers, and needs nothing from Numba's runtime.
"""

import ctypes
import inspect
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from executor.video.engines import kernel_cache
from executor.video.engines.terms import Term

_SYMBOL = "kernel"
_SOURCES = (
    "cpu/kernels.py",
    "cpu/vectors.py",
    "cpu/vector_terms.py",
    "cpu/geometry.py",
    "cpu/native.py",
)
_lock = threading.Lock()


def kernel(name: str, *parameters: int | Term) -> Callable[..., None]:
    """The function that `kernels.<name>(*parameters)` defines."""
    with _lock:
        return _load(name, *parameters)[0]


@cache
def _load(name: str, *parameters: int | Term) -> tuple[Callable[..., None], object]:
    import llvmlite.binding as llvm  # not sooner, as a process that uses a GPU may never need it

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(cpu=cpu, features=features, opt=3, jit=True)
    described = f"{target.triple} {cpu} {features} {llvm.llvm_version_info}"
    key = kernel_cache.key(name, parameters, _SOURCES, described)
    stored = kernel_cache.cached(key, lambda: _compile(name, parameters, machine))
    arity, code = stored[0], stored[1:]
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arity)
    return prototype(linker.get_function_address(_SYMBOL)), linker  # the linker owns the code


def _compile(name: str, parameters: tuple[int | Term, ...], machine: Any) -> bytes:
    """The number of arguments in one byte, then an object file."""
    import llvmlite.binding as llvm
    import numba

    from executor.video.engines.cpu import kernels

    function = getattr(kernels, name)(*parameters)
    arity = len(inspect.signature(function).parameters)
    signature = numba.void(*[numba.int64] * arity)
    compiled = numba.cfunc(signature, error_model="numpy", forceinline=True, _nrt=False)(function)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = _SYMBOL
    # LLVM would abort the process on a symbol that it cannot find.
    needed = [each.name for each in module.functions if each.is_declaration]
    if foreign := [symbol for symbol in needed if not symbol.startswith("llvm.")]:
        raise RuntimeError(f"the {name} kernel needs Numba's runtime: {', '.join(foreign)}")
    code: bytes = machine.emit_object(module)
    return bytes([arity]) + code
