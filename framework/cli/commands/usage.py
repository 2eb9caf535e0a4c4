"""`framework usage`"""

import click

from framework.cli.client.options import connected, json_option, url_option
from framework.cli.client.output import Columns, say, show_listing
from framework.cli.options import option

HOURS: Columns = {
    "GPU-HOURS": lambda each: f"{each['gpuSeconds'] / 3600:,.2f}",
    "IDLE": lambda each: f"{each['idleGpuSeconds'] / 3600:,.2f}",
    "UNMEASURED": lambda each: f"{each['unmeasuredGpuSeconds'] / 3600:,.2f}",
}


@click.command()
@option("--since", metavar="30d", help="Or a date, in UTC. Default: from the beginning.")
@option("--by", type=click.Choice(["team", "app", "user"]), default="team", help="Default: team.")
@option("--team", help="Only this team's use.")
@json_option
@url_option
def usage(since: str | None, by: str, team: str | None, as_json: bool) -> None:
    """Show who has held GPUs, and how much of that time was idle."""
    reply = connected().get("/v2/usage", since=since, by=by, team=team)
    show_listing(reply["usage"], {by.upper(): lambda each: each[by], **HOURS}, as_json=as_json)
    if reply["since"] and not as_json:
        say(f"Since {reply['since'][:16].replace('T', ' ')} UTC.")
