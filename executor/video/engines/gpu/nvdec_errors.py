"""Hears NVDEC's reports of damaged pictures.

PyNvVideoCodec returns such a picture like any other, and only prints a line with C's `printf`. So
its own link to that function is pointed at one of ours. Replacing C's `stdout` would be simpler,
but then any thread that prints would need the GIL, and could deadlock with one that holds it.
"""

import ctypes
import mmap
import os
import struct
import threading
from functools import cache
from pathlib import Path

from executor.protocol.video_work import UnusableGpuError

# The structures of a 64-bit ELF file, with only the fields that are used.
_HEADER = struct.Struct("=40xQ12xH")  # where the sections are listed, and how many there are
_SECTION = struct.Struct("=4xI16xQQI20x")  # type, offset, size, linked section
_RELOCATION = struct.Struct("=Q4xI8x")  # address, symbol
_SYMBOL = struct.Struct("=I20x")  # where its name is
_RELOCATIONS = 4  # a type of section


class _Heard(threading.local):
    count = 0


heard = _Heard()
"""`heard.count` is how many damaged pictures have been reported to the calling thread."""


def _on_printf() -> int:
    """Whatever a decoder prints in this way is about a picture that has gone wrong."""
    heard.count += 1
    return 0


_PRINTF = ctypes.CFUNCTYPE(ctypes.c_int)(_on_printf)


@cache
def listen(library: str) -> None:
    """`library` is the path of PyNvVideoCodec's extension, which has been loaded."""
    with Path(library).open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as elf:
        links = _links_to(elf, (b"printf\0", b"__printf_chk\0"))
    if not links:
        raise UnusableGpuError("this PyNvVideoCodec does not report damaged pictures as others do")
    # glibc's handle of a library points at its `link_map`, which begins with where it is loaded.
    base = ctypes.c_size_t.from_address(ctypes.CDLL(library, os.RTLD_NOLOAD)._handle).value
    for address in (base + link for link in links):
        page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
        ctypes.CDLL(None).mprotect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
        ctypes.c_void_p.from_address(address).value = ctypes.cast(_PRINTF, ctypes.c_void_p).value


def _links_to(elf: mmap.mmap, names: tuple[bytes, ...]) -> list[int]:
    """Where, from its start, a loaded library keeps the addresses of these functions."""
    start, count = _HEADER.unpack_from(elf)
    sections = list(_SECTION.iter_unpack(elf[start : start + count * _SECTION.size]))
    links = []
    for kind, offset, size, linked in sections:
        if kind == _RELOCATIONS:
            _, symbols, _, linked = sections[linked]
            strings = sections[linked][1]
            for address, symbol in _RELOCATION.iter_unpack(elf[offset : offset + size]):
                name = strings + _SYMBOL.unpack_from(elf, symbols + symbol * _SYMBOL.size)[0]
                if symbol and elf[name : name + 16].startswith(names):
                    links.append(address)
    return links
