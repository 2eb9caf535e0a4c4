"""`framework why`"""

from collections import Counter, defaultdict

import click

from framework.cli.client.http import Json
from framework.cli.client.options import (
    app_ids,
    connected,
    id_argument,
    job_ids,
    json_option,
    url_option,
)
from framework.cli.client.output import age, say, show_json

MOST_SHOWN = 10


@click.command()
@id_argument(app_ids, job_ids)
@json_option
@url_option
def why(id: str, as_json: bool) -> None:
    """Say why an app or a job is waiting, and what would help."""
    if not id.strip("/"):
        raise click.UsageError("ID must name an app, a group or a job")
    answers = connected().get(f"/v2/why/{id}")["why"]
    if as_json:
        return show_json(answers)
    if not answers:
        say(f"{id} holds no apps")
    for answer in answers:
        _tell(answer)
    return None


def _tell(answer: Json) -> None:
    waits = "cannot start on this cluster" if answer["never"] else "waits"
    say(f"{answer['id']} {waits if answer['waiting'] else 'is not waiting'}: {answer['reason']}")
    if answer["cure"]:
        say(f"  what would help: {answer['cure']}")
    for each in answer["failures"]:
        say(f"  {age(each['timestamp'])} ago on {each['host']}, {each['state']}: {each['message']}")
    nodes = {refusal["agentId"]: refusal["hostname"] for refusal in answer["refusals"]}
    on_host, hosts = Counter(nodes.values()), defaultdict(list)
    for refusal in answer["refusals"]:
        is_shared = on_host[refusal["hostname"]] > 1
        hosts[refusal["message"]].append(refusal["agentId" if is_shared else "hostname"])
    commonest = sorted(hosts, key=lambda message: -len(hosts[message]))
    for message in commonest[:MOST_SHOWN]:
        names = hosts[message]
        where = ", ".join(sorted(names)) if len(names) <= 3 else f"{len(names)} nodes"
        say(f"  on {where}: {message}")
    if len(commonest) > MOST_SHOWN:
        say(f"  and {len(commonest) - MOST_SHOWN} more refusals, which --json lists")
