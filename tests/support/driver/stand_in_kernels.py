"""Builds a Numba CUDA kernel for this processor, when the stand-in libcuda is asked to load it.

It starts from the LLVM IR that Numba gave NVVM, so types, arithmetic and the passing of arguments
are those of the real kernel. Threads run one after another: there are no barriers or shuffles.
The result is kept beside the cubin, for later processes that load that without Numba.
"""

import ctypes
import gc
import hashlib
import re

from llvmlite import binding as llvm

from executor.video.engines import kernel_cache

REGISTERS = [f"{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
SIZES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "float": 4, "ptr": 8}
DEVICE_BIT = 1 << 55
LIBDEVICE = {"__nv_floorf": "floor", "__nv_fminf": "minnum", "__nv_fmaxf": "maxnum"}
TO_HALF = re.compile(r'(%\S+) = call i16 asm\s+"cvt\.rn\.f16\.f32[^"]*", "=h,f"\s*\(float (\S+)\)')

_engines = []  # they own the machine code


class Kernel(ctypes.Structure):
    _fields_ = (
        ("run_thread", ctypes.c_uint64),
        ("registers", ctypes.c_uint64),
        ("parameter_count", ctypes.c_uint32),
        ("parameter_sizes", ctypes.c_uint8 * 256),
        ("cubin", ctypes.c_uint64),
        ("cubin_size", ctypes.c_uint64),
        ("name", ctypes.c_char * 0),
    )


def build(address):
    kernel = Kernel.from_address(address)
    name = ctypes.string_at(address + Kernel.name.offset).decode()
    digest = hashlib.sha256(ctypes.string_at(kernel.cubin, kernel.cubin_size)).hexdigest()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    built = kernel_cache.cached(f"stand-in-{digest[:24]}", lambda: _compile(name, machine))
    sizes, _, code = built.partition(b"\0")
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    kernel.parameter_count = len(sizes)
    kernel.parameter_sizes[: len(sizes)] = sizes
    kernel.registers = engine.get_global_value_address("registers")
    kernel.run_thread = engine.get_function_address("run_thread")


def _compile(name, machine):
    """The sizes of the parameters, a zero, and an object file. Numba has just compiled it."""
    from numba.cuda.codegen import CUDACodeLibrary

    library = next(
        found
        for found in gc.get_objects()
        if type(found) is CUDACodeLibrary and found._entry_name == name
    )
    module, *others = (_parse(text) for text in library.llvm_strs)
    types = [str(argument.type) for argument in module.get_function(name).arguments]
    for other in [_parse(_entry(name, types) + _intrinsics()), *others]:
        module.link_in(other)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(module, builder)
    missing = [f.name for f in module.functions if f.is_declaration and "nv" in f.name]
    if missing:
        raise NotImplementedError(f"the stand-in driver cannot run {missing}")
    return bytes(SIZES[kind] for kind in types) + b"\0" + machine.emit_object(module)


def _parse(text):
    text = re.sub(r"^target (triple|datalayout).*", "", text, flags=re.MULTILINE)
    text = re.sub(r"^!nvvm.*", "", text, flags=re.MULTILINE)
    text = text.replace("llvm.nvvm.read.ptx.sreg.", "read.").replace("ptx_kernel ", "")
    text = TO_HALF.sub(r"\1 = call i16 @to_half(float \2)", text)
    if "@to_half" in text and "define i16 @to_half" not in text:
        text += "\ndeclare i16 @to_half(float)"
    for theirs, ours in LIBDEVICE.items():
        text = text.replace(theirs, f"llvm.{ours}.f32")
    return llvm.parse_assembly(text)


def _entry(name, types):
    """A function that unpacks the launch's parameters and calls the kernel."""
    lines = []
    for i, kind in enumerate(types):
        lines.append(f"%at{i} = getelementptr i64, ptr %all, i32 {i}")
        if kind == "ptr":  # flipped, so that a host address crashes as it would on a card
            lines.append(f"%device{i} = load i64, ptr %at{i}")
            lines.append(f"%host{i} = xor i64 %device{i}, {DEVICE_BIT}")
            lines.append(f"%p{i} = inttoptr i64 %host{i} to ptr")
        else:
            lines.append(f"%p{i} = load {kind}, ptr %at{i}")
    arguments = ", ".join(f"{kind} %p{i}" for i, kind in enumerate(types))
    body = "\n".join([*lines, f'call void @"{name}"({arguments})', "ret void"])
    declaration = f'declare void @"{name}"({", ".join(types)})'
    return f"{declaration}\ndefine void @run_thread(ptr %all) {{\n{body}\n}}\n"


def _intrinsics():
    readers = "".join(
        f"""define i32 @read.{register}() {{
            %value = load i32, ptr getelementptr (i32, ptr @registers, i32 {i})
            ret i32 %value
        }}\n"""
        for i, register in enumerate(REGISTERS)
    )
    return f"""@registers = global [{len(REGISTERS)} x i32] zeroinitializer
        {readers}
        define i16 @to_half(float %x) {{
            %half = fptrunc float %x to half
            %bits = bitcast half %half to i16
            ret i16 %bits
        }}"""
