"""Plugins that are given as Python objects. Decoder processes must be able to make them again.

One that can be imported is named like any other. One from a notebook or a script is pickled.
"""

import pickle
import re
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from attrs import frozen

from executor.protocol.video_work import WorkError
from executor.video.sources.storage import cause
from executor.video.worker.code_digest import code_digest, is_importable

_MAIN = "__main__"


@frozen
class LiveCode:
    path: tuple[str, ...]  # the caller's, which finds its modules
    pickled: Mapping[str, bytes]  # by name

    def install(self) -> None:
        """In a decoder process, before its plugins are loaded."""
        sys.path[:] = dict.fromkeys([*self.path, *sys.path])
        for name, content in self.pickled.items():
            try:
                setattr(sys.modules[_MAIN], name, pickle.loads(content))
            except Exception as error:
                raise _unsendable(name, error) from error


def named(plugins: Any) -> tuple[Any, LiveCode]:
    """The `plugin` setting with a name in place of each callable, and what the names stand for."""
    live: dict[str, Any] = {}

    def with_name(given: Any) -> Any:
        plugin = given if isinstance(given, Mapping) else {"function": given}
        if not callable(function := plugin.get("function")):
            return given
        if is_importable(function):
            return {**plugin, "function": f"{function.__module__}:{function.__qualname__}"}
        name = _name_of(function)
        if live.setdefault(name, function) is not function:
            raise WorkError(f"two plugins are called {name}: give each a name of its own")
        if (version := plugin.get("version")) is None:  # it has no source file to be known by
            version = f"code {code_digest([function, plugin.get('args') or {}])}"
        return {**plugin, "function": f"{_MAIN}:{name}", "version": version}

    is_list = isinstance(plugins, list | tuple)
    names = [with_name(each) for each in (plugins if is_list else [plugins])]
    code = LiveCode(tuple(map(str, sys.path)), {n: _pickled(n, each) for n, each in live.items()})
    return (names or None) if is_list else names[0], code


def _name_of(function: Any) -> str:
    own = function.func if isinstance(function, partial) else function
    return re.sub(r"\W", "", getattr(own, "__name__", type(own).__name__))


def _pickled(name: str, function: Any) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        raise _unsendable(name, error) from error


def _unsendable(name: str, error: Exception) -> WorkError:
    return WorkError(
        f"the plugin {name} cannot be sent to a decoder process: {cause(error)}."
        " Make it a class that opens what it needs in __init__"
    )
