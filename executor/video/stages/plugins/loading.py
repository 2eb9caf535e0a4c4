"""Loads a plugin, once in a process, and finds what is wrong with it before there is any work."""

import hashlib
import inspect
import json
import sys
import traceback
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from executor.protocol.video_spec import Plugin
from executor.protocol.video_work import WorkError
from executor.video.demux.recording import BadRecordingError
from executor.video.output.model.settings import ran_column
from executor.video.output.tables import Table
from executor.video.sources.storage import cause
from executor.video.stages.plugins.returned import Returned


class LoadedPlugin:
    """Only the thread that loaded it may call it."""

    def __init__(self, name: str, settings: Plugin, returned: Returned) -> None:
        self.name, self.settings, self.returned = name, settings, returned
        self.ran_column = ran_column(name, settings.when)
        if self.ran_column:
            returned.claim(self.ran_column)
        self._args: dict[str, Any] = json.loads(settings.args)
        sys.path.append(str(Path.cwd()))
        self._function = self._load()
        module = sys.modules[settings.function.partition(":")[0]]
        self.code = _code_digest(module, inspect.getmodule(self._function))
        if inspect.isclass(self._function):
            self._function, self._args = self._instance(self._function), {}
        if not callable(self._function):
            raise WorkError(f"the plugin {name} is not a function or a class")
        if inspect.iscoroutinefunction(self._function):
            raise WorkError(f"the plugin {name} is async: make it a plain function")
        called = getattr(self._function, "forward", self._function)  # as a PyTorch module has it
        self.takes_rows = _takes_rows(called, self._args)
        self._check_call(called, ["frames", "rows"][: 1 + self.takes_rows])

    def __call__(self, frames: Any, rows: Table | None) -> object:
        given = [frames] if rows is None else [frames, rows]
        try:
            return self._function(*given, **self._args)
        except (Exception, SystemExit) as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            raise BadRecordingError(
                f"the plugin raised {_described(error)}"
                f" ({Path(where.filename).name}, line {where.lineno}, under {self.name})"
            ) from error

    def _load(self) -> Any:
        try:
            return self._attempt("load", lambda: resolve_name(self.settings.function))
        except WorkError as error:
            if advice := _misnaming(self.settings.function.partition(":")[0]):
                raise WorkError(f"cannot load the plugin {self.name}: {advice}") from error
            raise

    def _instance(self, kind: type) -> Any:
        if not any("__call__" in vars(each) for each in kind.__mro__):
            raise WorkError(f"the plugin {self.name} is a class with no __call__")
        self._check_call(kind, [])
        return self._attempt("make", lambda: kind(**self._args))

    def _attempt(self, verb: str, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except (Exception, SystemExit) as error:
            raise WorkError(f"cannot {verb} the plugin {self.name}: {_described(error)}") from error

    def _check_call(self, called: Any, positional: list[str]) -> None:
        if signature := _signature(called):
            try:
                signature.bind(*positional, **self._args)
            except TypeError as error:
                call = ", ".join([*positional, *(f"{key}=..." for key in self._args)])
                raise WorkError(
                    f"the plugin {self.name} cannot be called with ({call}): {error}"
                ) from error


def load_plugins(
    plugins: Mapping[str, Plugin], own_columns: Collection[str]
) -> dict[str, LoadedPlugin]:
    loaded: dict[str, LoadedPlugin] = {}
    givers: dict[str, str] = {}
    for name, settings in plugins.items():
        loaded[name] = LoadedPlugin(name, settings, Returned(name, own_columns, givers))
    return loaded


def _misnaming(module: str) -> str:
    """Why this name does not lead to the file in the current directory that was meant by it."""
    if module.endswith(".py") and module not in sys.modules:
        return f"name the module, {module.removesuffix('.py')}, and not its file"
    top = module.partition(".")[0]
    own, found = PathFinder.find_spec(top, [str(Path.cwd())]), sys.modules.get(top)
    if own and own.origin and found and getattr(found, "__file__", None) != own.origin:
        return f"Python has another module called {top}, so rename {own.origin}"
    return ""


def _signature(called: Any) -> inspect.Signature | None:
    with suppress(TypeError, ValueError):  # compiled code may not say
        return inspect.signature(called)
    return None


def _takes_rows(called: Any, args: Collection[str]) -> bool:
    """A second parameter that has a default is an option of its own, unless it is called `rows`."""
    signature = _signature(called)
    for second in list(signature.parameters.values())[1:2] if signature else ():
        is_positional = second.kind in (second.POSITIONAL_ONLY, second.POSITIONAL_OR_KEYWORD)
        is_free = second.default is second.empty or (second.name, second.default) == ("rows", None)
        return is_positional and is_free and second.name not in args
    return False


def _code_digest(*modules: ModuleType | None) -> str:
    """Of the module that is named, and of the one that it takes the function from."""
    code = hashlib.sha256()
    for module in dict.fromkeys(filter(None, modules)):
        with suppress(OSError, TypeError):  # it has no file of its own
            code.update(Path(inspect.getfile(module)).read_bytes())
    return code.hexdigest()[:12]


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {cause(error)}"
