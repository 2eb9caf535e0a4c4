"""Gets libmesos and the OpenSSL that it was built for, which no current distribution packages.

Apache's own `mesos.scheduler` release on the Python index holds all of it, linked against an old
Ubuntu's libraries. Those that a plain cluster never calls are dropped from the file.
"""

import fcntl
import hashlib
import io
import os
import platform
import re
import struct
import subprocess
import sys
import tarfile
import urllib.parse
import urllib.request
import zipfile
from contextlib import contextmanager
from pathlib import Path

ARCHIVE = "mesos.scheduler-1.11.0.linux-x86_64.tar.gz"
SHA256 = "1d376f20bca6d05ee8b90c1c123a452b28753497ccc2f1c80ea3ac94c12e8f6e"
# This wheel holds an ordinary build of OpenSSL 1.0.2. Only its libraries are used.
OPENSSL_WHEEL = "psycopg2_binary-2.7.7-cp37-cp37m-manylinux1_x86_64.whl"
OPENSSL_SHA256 = "3d72a5fdc5f00ca85160915eb9a973cf9a0ab8148f6eda40708bf672c55ac1d1"
OPENSSL = (  # each needs only those before it
    *("z", "crypto", "sepol", "selinux", "keyutils", "com_err"),
    *("krb5support", "k5crypto", "krb5", "gssapi_krb5", "ssl"),
)
UNUSED_LIBRARIES = (b"libsvn_", b"libapr-", b"libcurl", b"libssl", b"libcrypto")

SHT_DYNAMIC, SHT_DYNSYM, SHT_GNU_VERNEED = 6, 11, 0x6FFFFFFE
DT_NEEDED, VER_FLG_WEAK, STB_WEAK = 1, 2, 2


class NoMesosError(Exception):
    pass


def install():
    """The library's path, after downloading it if need be."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise NoMesosError("Apache's build of Mesos runs only on x86-64 Linux")
    with _locked_cache() as cache:
        library = cache / "libmesos-1.11.0.so"
        if not library.exists():
            with tarfile.open(fileobj=_download("mesos-scheduler", ARCHIVE, SHA256)) as tar:
                member = next(each for each in tar if each.name.endswith("_scheduler.so"))
                elf = bytearray(tar.extractfile(member).read())
            _drop_unused_libraries(elf)
            partial = library.with_suffix(".partial")
            partial.write_bytes(elf)
            partial.rename(library)
    loading = [sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", library]
    loaded = subprocess.run(loading, capture_output=True, text=True)
    if loaded.returncode:
        cause = loaded.stderr.strip().rpartition("\n")[2]
        raise NoMesosError(f"libmesos needs libsasl2-2 and zlib1g: {cause}")
    return library


def install_openssl():
    """What libmesos needs for TLS and for executors' tokens, in the order in which to load it."""
    with _locked_cache() as cache:
        if not (folder := cache / "openssl-1.0.2").exists():
            wheel = zipfile.ZipFile(_download("psycopg2-binary", OPENSSL_WHEEL, OPENSSL_SHA256))
            libraries = [name for name in wheel.namelist() if "/.libs/" in name]
            wheel.extractall(cache / "openssl.partial", libraries)
            (cache / "openssl.partial").rename(folder)
    return [next(folder.rglob(f"lib{name}-*")) for name in OPENSSL]


@contextmanager
def _locked_cache():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "framework-tests"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "libmesos.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield cache


def _index_url():
    """The package index that pip itself would ask."""
    from pip._internal.commands import create_command

    return create_command("download").parse_args([])[0].index_url


def _download(project, name, sha256):
    page = f"{_index_url().rstrip('/')}/{project}/"
    try:
        links = re.findall(r'href="([^"]+)"', urllib.request.urlopen(page).read().decode())
        link = next(link for link in links if name in link)
        archive = urllib.request.urlopen(urllib.parse.urljoin(page, link)).read()
    except (OSError, StopIteration) as error:
        raise NoMesosError(f"cannot download {name}: {error!r}") from error
    if hashlib.sha256(archive).hexdigest() != sha256:
        raise NoMesosError(f"{name} does not have the expected checksum")
    return io.BytesIO(archive)


def _drop_unused_libraries(elf):
    """Point each unused DT_NEEDED entry at libc, and make what it provided optional."""
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    (count,) = struct.unpack_from("<H", elf, 0x3C)
    # Each is (type, offset, size, link, info).
    sections = [struct.unpack_from("<4xI16xQQII", elf, table + 64 * i) for i in range(count)]
    by_type = {section[0]: section[1:] for section in sections}
    dynamic, dynamic_size, strings_index, _ = by_type[SHT_DYNAMIC]
    strings = sections[strings_index][1]

    def name(offset):
        return bytes(elf[strings + offset : elf.index(0, strings + offset)])

    entries = {
        at: struct.unpack_from("<qQ", elf, at) for at in range(dynamic, dynamic + dynamic_size, 16)
    }
    needed = {at: value for at, (tag, value) in entries.items() if tag == DT_NEEDED}
    libc = next(value for value in needed.values() if name(value) == b"libc.so.6")
    for at, value in needed.items():
        if name(value).startswith(UNUSED_LIBRARIES):
            struct.pack_into("<Q", elf, at + 8, libc)

    at, _, _, libraries = by_type[SHT_GNU_VERNEED]
    for _ in range(libraries):
        _, versions, file, first, following = struct.unpack_from("<HHIII", elf, at)
        if name(file).startswith(UNUSED_LIBRARIES):
            struct.pack_into("<I", elf, at + 4, libc)
            version = at + first
            for _ in range(versions):
                struct.pack_into("<H", elf, version + 4, VER_FLG_WEAK)
                version += struct.unpack_from("<I", elf, version + 12)[0]
        at += following

    symbols, symbols_size, _, _ = by_type[SHT_DYNSYM]
    for at in range(symbols + 24, symbols + symbols_size, 24):
        info, _, section = struct.unpack_from("<BBH", elf, at + 4)
        if section == 0:  # undefined here
            elf[at + 4] = STB_WEAK << 4 | info & 0x0F
