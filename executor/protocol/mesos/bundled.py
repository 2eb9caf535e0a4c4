"""The bundled pymesos, imported without its side effects."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

__all__ = ["MesosExecutorDriver", "MesosSchedulerDriver", "parse_duration"]


@contextmanager
def _harmless_import() -> Iterator[None]:
    """pymesos imports a parser that `transport` replaces, and takes over SIGINT as it loads."""
    placeholder = ModuleType("http_parser.http")
    vars(placeholder)["HttpParser"] = None
    sys.modules.setdefault(placeholder.__name__, placeholder)
    install_handler = signal.signal
    vars(signal)["signal"] = lambda *_: None
    try:
        yield
    finally:
        vars(signal)["signal"] = install_handler
        if sys.modules[placeholder.__name__] is placeholder:
            del sys.modules[placeholder.__name__]


with _harmless_import():
    from executor.protocol.mesos._bundled.pymesos import MesosExecutorDriver, MesosSchedulerDriver
    from executor.protocol.mesos._bundled.pymesos.utils import parse_duration
