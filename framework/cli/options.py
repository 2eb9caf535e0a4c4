"""What the subcommands' options have in common."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]

A_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    """A click option that also reads FRAMEWORK_<OPTION>."""
    variable = "FRAMEWORK_" + flag.split("/")[0].removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, **settings)


def together(*options: Decorator) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


def _read_reserve(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?:[0-9]{1,12}", text):
        raise click.BadParameter(f"{text!r} is not CPUS:MIB, such as 8:32768")
    cpus, _colon, mem = text.partition(":")
    return float(cpus), float(mem)


BEHAVIORS = click.Choice(["restricted", "unrestricted", "headroom"])


def reserve_option(command: Command) -> Command:
    help = "What headroom keeps for each free GPU. Default: learned from the GPU tasks."
    return option("--gpu-reserve", metavar="CPUS:MIB", callback=_read_reserve, help=help)(command)


def host_and_port(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter(f"{listen!r} is not HOST:PORT", param_hint="--listen")
    return host.strip("[]"), int(port)
