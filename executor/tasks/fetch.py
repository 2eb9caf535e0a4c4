"""Brings a command's `uris` into its sandbox, where there is no Mesos fetcher to do it."""

import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib
from base64 import b64encode
from collections.abc import Iterable, Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import Request, urlopen

from executor.protocol.recordio import Json
from executor.protocol.redact import masked

TAR_SUFFIXES = (".tar", ".tar.gz", ".tar.bz2", ".tar.xz", ".tgz", ".tbz2", ".txz")
TIMEOUT = 60
BAD_ARCHIVE = (EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
# zipfile raises RuntimeError for a password, or a compression that it does not know.
FAULTS = (OSError, ValueError, HTTPException, RuntimeError, *BAD_ARCHIVE)


class FetchError(Exception):
    pass


def fetch(uris: Iterable[Json], sandbox: Path) -> None:
    for uri in uris:
        try:
            _fetch(uri, sandbox)
        except FAULTS as error:
            raise FetchError(masked(f"Failed to fetch {uri['value']}: {error}")) from None


def _fetch(uri: Json, sandbox: Path) -> None:
    source = urlsplit(uri["value"])
    path = source.path if source.scheme else uri["value"]
    target = (sandbox / (uri.get("output_file") or Path(path).name)).resolve()
    if sandbox.resolve() not in target.parents:
        raise ValueError("its destination is not a file in the sandbox")
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.scheme:
        with urlopen(_request(source), timeout=TIMEOUT) as remote, target.open("wb") as local:
            shutil.copyfileobj(remote, local)
            if missing := getattr(remote, "length", None):  # urllib takes a hang-up for the end
                raise OSError(f"the download ended {missing} bytes early")
    else:
        shutil.copy(path, target)
    if uri.get("executable"):
        target.chmod(0o755)
    elif uri.get("extract", True):
        _extract(target, sandbox)


def _request(source: SplitResult) -> Request:
    """urllib would take a login for part of the host's name, and repeat it in its error."""
    login, _, host = source.netloc.rpartition("@")
    if not login or source.scheme not in ("http", "https"):
        return Request(source.geturl())
    request = Request(source._replace(netloc=host).geturl())
    pair = f"{unquote(source.username or '')}:{unquote(source.password or '')}"
    request.add_unredirected_header("Authorization", f"Basic {b64encode(pair.encode()).decode()}")
    return request


def _extract(archive: Path, sandbox: Path) -> None:
    if archive.name.endswith(TAR_SUFFIXES):
        with tarfile.open(archive) as tar:
            tar.extraction_filter = getattr(tarfile, "tar_filter", None)
            tar.extractall(sandbox, _kept_inside(tar, sandbox))
    elif archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for member in zipped.infolist():
                extracted = Path(zipped.extract(member, sandbox))
                if mode := member.external_attr >> 16 & 0o777:  # zipfile drops the execute bits
                    extracted.chmod(mode)
    elif archive.suffix == ".gz":
        with gzip.open(archive) as packed, archive.with_suffix("").open("wb") as plain:
            shutil.copyfileobj(packed, plain)


def _kept_inside(tar: tarfile.TarFile, sandbox: Path) -> Iterator[tarfile.TarInfo]:
    """Debian 12's Python, 3.11.2, has no `tar_filter` to see to this."""
    for member in tar:
        member.name = member.name.lstrip("/")
        if not (sandbox / member.name).resolve().is_relative_to(sandbox.resolve()):
            raise ValueError(f"its member {member.name} would land outside the sandbox")
        yield member
