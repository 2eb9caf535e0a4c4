"""Compiles a kernel with Numba once for each machine, and afterwards loads it without Numba.

Importing Numba and filling its registries takes most of a second, even with its own cache warm.
That is as long as decoding half a minute of 540p. So the machine code is kept, and later processes
link it with llvmlite alone and call it through ctypes, which releases the GIL. For that to work a
kernel takes only integers, and needs nothing from Numba's runtime.
"""

import ctypes
import hashlib
import inspect
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

LANES = 16  # samples that the kernels take at once
BAND = LANES // 2  # rows that are resized together
_SYMBOL = "kernel"
_SOURCES = ("cpu/kernels.py", "cpu/vectors.py", "cpu/native.py", "pixels.py", "rendering.py")
_lock = threading.Lock()


def kernel(name: str, item_bytes: int) -> Callable[..., None]:
    """The function that `kernels.<name>(item_bytes)` defines."""
    with _lock:
        return _load(name, item_bytes)[0]


@cache
def _load(name: str, item_bytes: int) -> tuple[Callable[..., None], object]:
    machine, machine_name = _machine()
    sources = b"".join((Path(__file__).parents[1] / source).read_bytes() for source in _SOURCES)
    key = hashlib.sha256(sources + f"{machine_name} {llvmlite.__version__}".encode()).hexdigest()
    stored = _cached(f"{name}{item_bytes}-{key[:24]}", lambda: _compile(name, item_bytes, machine))
    arity, code = stored[0], stored[1:]
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * arity)
    return prototype(linker.get_function_address(_SYMBOL)), linker  # the linker owns the code


def _machine() -> tuple[Any, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(cpu=cpu, features=features, opt=3, jit=True)
    return machine, f"{target.triple} {cpu} {features}"


def _compile(name: str, item_bytes: int, machine: Any) -> bytes:
    """The number of arguments in one byte, then an object file."""
    import numba

    from executor.video.engines.cpu import kernels

    function = getattr(kernels, name)(item_bytes)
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


def _cached(name: str, make: Callable[[], bytes]) -> bytes:
    folder = next(_private_folders(), None)
    if folder is None:
        return make()
    with suppress(OSError):
        stored = (folder / name).read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    made = make()
    with suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(hashlib.sha256(made).digest() + made)
        Path(file.name).replace(folder / name)
    return made


def _private_folders() -> Iterator[Path]:
    """What is kept there gets run, so nobody else may be able to write to it."""
    home = os.environ.get("HOME")
    parents = [os.environ.get(name) for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")]
    for parent in (*parents, home and f"{home}/.cache", os.environ.get("TMPDIR"), "/tmp"):
        if not parent:
            continue
        folder = Path(parent, f"framework-kernels-{os.getuid()}")
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.lstat()
        except OSError:
            continue
        private = status.st_uid == os.getuid() and not status.st_mode & 0o022
        if private and os.access(folder, os.W_OK):
            yield folder
