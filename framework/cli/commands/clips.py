"""`framework clips`"""

from typing import Any

import click

from framework.cli.client.output import Failure, counted, say
from framework.cli.options import option


def _seconds(context: Any, parameter: Any, value: float) -> float:
    if not 0 <= value <= 86400:
        raise click.BadParameter("must be from 0 to 86400 seconds")
    return value


@click.command()
@click.argument("out")
@click.option(
    "--where", required=True, metavar="SQL", help="A DuckDB condition on the frames table."
)
@click.option(
    "--output", required=True, metavar="DIR", help="A folder. A rerun replaces its earlier clips."
)
@option(
    "--pad",
    default=2.0,
    show_default=True,
    metavar="SECONDS",
    callback=_seconds,
    help="Add this much before and after each event.",
)
@option(
    "--merge",
    default=5.0,
    show_default=True,
    metavar="SECONDS",
    callback=_seconds,
    help="Rows that lie within this of each other are one event.",
)
@option("--pictures", is_flag=True, help="Write each row as a JPEG instead.")
def clips(out: str, where: str, output: str, pad: float, merge: float, pictures: bool) -> None:
    """Cut out the events that a query finds. OUT is the output of video work.

    Exits with 1 if a recording that it needs is gone or has changed.
    """
    from executor.protocol.video_work import WorkError
    from executor.video.retrieval.clips.events import Query
    from executor.video.retrieval.clips.export import export
    from framework.cli.report import warn

    query = Query(where, may_read_files=True)
    try:
        made = export(out, query, output, pad=pad, merge=merge, as_pictures=pictures)
    except WorkError as error:
        raise Failure(str(error)) from error
    for line in made.missing:
        warn(line)
    if made.unlisted:
        warn(
            f"kept {counted(len(made.unlisted), 'earlier file')} whose recording is gone,"
            f" such as {made.unlisted[0]}; clips.json no longer lists them"
        )
    files = counted(len(made.entries), "picture" if pictures else "clip")
    if not (made.entries or made.missing):
        say("No row matches.")
    elif pictures:
        say(f"Wrote {files} to {output}.")
    else:
        events = counted(len({each["event"] for each in made.entries}), "event")
        say(f"Wrote {files} of {events} to {output}.")
    if made.missing:
        raise Failure(f"{counted(len(made.missing), 'recording')} had to be left out")
    if made.loss:
        raise Failure(f"the answer may be incomplete, as {made.loss}")
