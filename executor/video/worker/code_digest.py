"""The identity of a callable that has no module: its code, and the values and code that it uses.

A pickle will not do, as it changes with line numbers, cell numbers and addresses.
"""

import copyreg
import dis
import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

# What Python keeps on a class for itself, or which only says where the class was written.
_INCIDENTAL = re.compile(
    r"__(dict|doc|module|weakref|firstlineno|slotnames|annotat\w+|dataclass_\w+)__|_abc_impl"
)


def is_importable(value: Any) -> bool:
    """Whether another process finds it by its own name."""
    module = getattr(value, "__module__", None)
    found: Any = sys.modules.get(module) if isinstance(module, str) else None
    if module in ("__main__", "__mp_main__") or getattr(found, "__spec__", None) is None:
        return False
    for part in str(getattr(value, "__qualname__", "?")).split("."):
        found = getattr(found, part, None)
    return found is value


def code_digest(value: object) -> str:
    digest, stack = hashlib.sha256(), [value]
    seen: dict[int, tuple[int, object]] = {}  # which keeps each alive, so that no id comes twice
    while stack:
        each = stack.pop()
        if isinstance(each, bytes | bytearray):
            digest.update(b"%d:" % len(each))
            digest.update(each)
        elif each is None or each is ... or type(each) in (str, int, float, complex, bool):
            digest.update(f"{each!a},".encode())
        elif id(each) in seen:
            stack.append(f"as number {seen[id(each)][0]}")
        else:
            if not isinstance(each, tuple | frozenset):  # whether equal ones are one is chance
                seen[id(each)] = len(seen), each
            stack += [*(parts := _parts(each)), len(parts)]
    return digest.hexdigest()[:12]


def _parts(value: Any) -> list[Any]:
    kind = type(value)
    if kind in (list, tuple):
        return list(value)
    if kind in (dict, MappingProxyType):
        return list(value.items())
    if kind in (set, frozenset):
        return sorted(map(code_digest, value))
    if isinstance(value, ModuleType):
        return [value.__name__]
    if callable(value) and is_importable(value):
        return [value.__module__, value.__qualname__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, FunctionType):
        used = {name: value.__globals__.get(name) for name in _globals(value.__code__)}
        return [value.__code__, value.__defaults__, value.__kwdefaults__, used, *_enclosed(value)]
    if isinstance(value, type):
        own = {name: each for name, each in vars(value).items() if not _INCIDENTAL.fullmatch(name)}
        return [value.__name__, *((value.__bases__, own) if value.__module__ != "builtins" else ())]
    return _state(value)


def _state(value: Any) -> list[Any]:
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if hasattr(type(value), "untyped_storage"):  # PyTorch pickles a tensor's address
        tensor = value.detach().cpu()
        return [(tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()]
    if callable(value) and hasattr(value, "__wrapped__"):  # a cache, or a compiled function
        return [value.__wrapped__]
    reduce: Any = copyreg.dispatch_table.get(type(value))
    try:
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # only its kind is known
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    return [list(each) if isinstance(each, Iterator) else each for each in reduced]


def _globals(code: CodeType) -> Iterator[str]:
    for each in dis.get_instructions(code):
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME") and not each.argval.startswith("__"):
            yield each.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals(inner)


def _enclosed(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            yield cell.cell_contents
