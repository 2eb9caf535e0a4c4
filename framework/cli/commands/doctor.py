"""`framework doctor`"""

import os
import shlex
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

import click
from attrs import asdict

from executor.protocol.text import printable
from executor.protocol.verdicts import Check, Verdict
from framework.cli.backend import access_options, access_to_master, pool_name
from framework.cli.client.output import show_json
from framework.cli.options import option

COLOURS = {Verdict.OK: "green", Verdict.WARNING: "yellow", Verdict.FAILED: "red"}


@click.command()
@option("--json", "as_json", is_flag=True, help="Print JSON.")
@option("--agent-flags", is_flag=True, help="Print the mesos-agent flags for this node instead.")
@option("--pool", callback=pool_name, help="With --agent-flags: the pool that the node joins.")
@option("--master", metavar="HOST:PORT|URL|zk://...", help="Check this cluster instead.")
@access_options
def doctor(as_json: bool, agent_flags: bool, pool: str | None, **cluster: Any) -> None:
    """Check this node's driver, cards and decoders, and name fixes.

    Exits 1 if a check failed. Having no GPU is no failure.
    """
    if agent_flags:
        return _print_flags(pool, as_json=as_json)
    checks = _of_node() if cluster["master"] is None else _of_cluster(cluster)
    done = list(checks) if as_json else list(map(_shown, checks))
    counts = Counter(check.status for check in done)
    if as_json:
        show_json({"ok": not counts[Verdict.FAILED], "checks": list(map(asdict, done))})
    else:
        click.echo("\n" + ", ".join(f"{counts[each]} {each}" for each in Verdict if counts[each]))
    raise SystemExit(1 if counts[Verdict.FAILED] else 0)


def _of_node() -> Iterable[Check]:
    from executor.gpus.doctor.diagnosis import judge
    from executor.gpus.doctor.host import examine
    from executor.gpus.doctor.trials import try_decoding

    host = examine(os.environ)
    return chain(judge(host), try_decoding(host))


def _of_cluster(options: dict[str, Any]) -> Iterable[Check]:
    from executor.gpus.discovery import take_inventory
    from framework.clusters.mesos.doctor import check_cluster
    from framework.clusters.mesos.master import Master

    return check_cluster(Master(access_to_master(options)), take_inventory({}))


def _shown(check: Check) -> Check:
    status = click.style(f"{check.status:8}", fg=COLOURS.get(check.status))
    click.echo(f"{status} {printable(check.name):27} {printable(check.detail)}")
    if check.fix:
        click.echo(f"{'':8} {'':27} fix: {printable(check.fix)}")
    return check


def _print_flags(pool: str | None, *, as_json: bool) -> None:
    from executor.gpus.declaration import DeclarationError
    from executor.gpus.doctor.agent_flags import agent_flags
    from executor.gpus.doctor.host import examine

    try:
        made = agent_flags(examine(os.environ), pool)
    except DeclarationError as error:
        raise click.UsageError(str(error)) from None
    if as_json:
        return show_json(asdict(made))
    for note in made.notes:
        click.echo(printable(f"note: {note}"), err=True)
    for name, value in made.flags.items():
        click.echo(f"--{name}={shlex.quote(value)}")
    return None
