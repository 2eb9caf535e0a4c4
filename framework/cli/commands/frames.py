"""`framework frames`: the video pipeline alone, as one worker with no scheduler."""

import json
import math
import re
import signal
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from framework.cli.client.output import Failure
from framework.cli.options import option

if TYPE_CHECKING:
    from executor.protocol.video_spec import VideoSpec

OPTIONS_BY_PATH = {
    "/inputs": "INPUTS",
    "/pathPattern": "--path-pattern",
    "/localClock": "--local-clock",
    "/settleSeconds": "--settle-seconds",
    "/tensors/size": "--tensors",
    "/tensors/fit": "--fit",
    "/tensors/dtype": "--dtype",
    "/tensors/mean": "--mean",
    "/tensors/std": "--std",
    "/tensors/store": "--no-store-tensors",
    "/thumbnails/width": "--thumbnails",
    "/thumbnails/quality": "--thumbnail-quality",
}


def _numbers(separator: str, example: str) -> Callable[[Any, Any, str | None], list[float] | None]:
    def parse(context: Any, parameter: Any, text: str | None) -> list[float] | None:
        try:
            return None if text is None else [float(each) for each in re.split(separator, text)]
        except ValueError:
            raise click.BadParameter(f"must be like {example}, not {text}") from None

    return parse


def _rectangles(context: Any, parameter: Any, texts: Sequence[str]) -> list[list[float] | None]:
    return [_numbers(",", "0,0.9,0.3,0.1")(context, parameter, text) for text in texts]


def _plugins(context: Any, parameter: Any, texts: Sequence[str]) -> list[Any]:
    plugins: list[Any] = []
    for text in texts:
        try:
            given = json.loads(text) if text.lstrip().startswith(("{", "[")) else text
        except (ValueError, RecursionError) as error:
            raise click.BadParameter(f"is not JSON: {error}") from None
        plugins += given if isinstance(given, list) and given else [given]
    return plugins


@click.command()
@click.argument("inputs", nargs=-1, required=True)
@option("--output", required=True, metavar="DIR", help="A folder or URL. A rerun resumes from it.")
@option("--exclude", metavar="GLOB", multiple=True, help="Pass over these. May be repeated.")
@option(
    "--path-pattern",
    metavar="PATTERN",
    help="Read camera and time from the end of each path: {camera}/%Y-%m-%d/%H-%M-%S",
)
@option("--timezone", metavar="ZONE", help="Of times that name none [default: UTC]")
@option(
    "--local-clock", is_flag=True, help="Read each file's creation_time in --timezone, not UTC."
)
@option("--from", metavar="TIME|SECONDS", help="Begin at this timestamp, or position.")
@option("--to", metavar="TIME|SECONDS", help="End before this timestamp, or position.")
@option("--stream", type=int, metavar="N", help="Which video stream, counting from 0.")
@option("--fps", type=float, help="Keep the first frame of each 1/FPS seconds.")
@option("--keyframes-only", is_flag=True, help="Keep keyframes alone.")
@option(
    "--mask",
    metavar="X,Y,W,H",
    multiple=True,
    callback=_rectangles,
    help="Leave this part out of motion_area, in shares of the picture. May be repeated.",
)
@option("--tensors", metavar="WxH", callback=_numbers("[xX]", "224x224"), help="Make RGB tensors.")
@option("--fit", metavar="stretch|crop|letterbox", help="How a picture fills a tensor.")
@option("--dtype", metavar="uint8|float16|float32", help="uint8 is NHWC; floats are NCHW.")
@option("--mean", metavar="R,G,B", callback=_numbers(",", "0.5,0.5,0.5"), help="For float tensors.")
@option("--std", metavar="R,G,B", callback=_numbers(",", "0.5,0.5,0.5"), help="For float tensors.")
@option("--no-store-tensors", is_flag=True, help="Make the tensors for the plugin alone.")
@option("--thumbnails", type=int, metavar="WIDTH", help="Write a JPEG for each row.")
@option("--thumbnail-quality", type=int, metavar="1-100", help="The JPEG quality.")
@option("--contact-sheet", is_flag=True, help="Draw a sheet with a motion plot for each recording.")
@option(
    "--plugin",
    metavar="MODULE:NAME|JSON",
    multiple=True,
    callback=_plugins,
    help="Add the columns that this function or class returns. May be repeated.",
)
@click.option("--replace", is_flag=True, help="Redo what the output has with other settings.")
@option(
    "--watch", is_flag=True, help="Keep running, and take new recordings once they stop growing."
)
@option("--settle-seconds", type=float, help="How long --watch lets a file rest [default: 5]")
@option(
    "--device",
    type=click.Choice(["auto", "gpu", "cpu"]),
    default="auto",
    show_default=True,
    help="auto uses the GPU for whatever it can decode.",
)
@option("--cpu-fallback", is_flag=True, help="With --device gpu: use the CPU where the GPU fails.")
@option("--cpus", type=click.FloatRange(0, 4096, min_open=True), help="Cores to use [default: all]")
@option("--mem", type=click.IntRange(1), metavar="MIB", help="Memory to use [default: as needed]")
@option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def frames(
    device: Any, cpus: float | None, mem: int | None, as_json: bool, **settings: Any
) -> None:
    """Turn recordings into a frames table. INPUTS are files, folders, globs or URLs.

    Exits with 1 if any recording fails; the others are still done.
    """
    from attrs import asdict

    from executor.protocol.redact import masked
    from executor.protocol.video_work import WorkError
    from executor.video.worker.alone import run_alone
    from framework.cli.report import ProgressBars, summary_lines, warn

    if cpus is not None and math.isnan(cpus):
        raise click.UsageError("--cpus must be a number")
    began = time.monotonic()
    spec = _spec(settings)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    try:
        with ProgressBars() as bars:
            outcome = run_alone(
                spec,
                device=device,
                cpus=cpus,
                mem=mem,
                stop=stop,
                warn=warn,
                report=lambda progress: bars.show("frames", [progress]),
            )
    except WorkError as error:
        raise Failure(str(error)) from error
    seconds, made = time.monotonic() - began, outcome.progress.frames
    if outcome.summary is None:
        click.echo(f"Stopped after {made:,} frames. The same command carries on.", err=True)
        raise SystemExit(0 if spec.watch else 1)
    if as_json:
        more = {"new_frames": made, "seconds": round(seconds, 3), "output": masked(spec.output)}
        click.echo(json.dumps(asdict(outcome.summary) | more, indent=2))
    else:
        lines = summary_lines(outcome.summary, output=spec.output, new_frames=made, seconds=seconds)
        click.echo("\n".join(lines))
    raise SystemExit(1 if outcome.summary.failed else 0)


def _spec(given: dict[str, Any]) -> "VideoSpec":
    from executor.protocol.video_json import read_spec
    from executor.protocol.video_spec import anchored

    def group(needs: str, **values: Any) -> dict[str, Any] | None:
        if all(value is None for value in values.values()):
            return None
        if given[needs] is None:
            raise click.UsageError(f"--{needs} is needed with the options that refine it")
        return values

    refinements = {name: given[name] for name in ("fit", "dtype", "mean", "std")}
    store = False if given["no_store_tensors"] else None
    spec, faults = read_spec(
        {
            "inputs": list(given["inputs"]),
            "output": given["output"],
            "cpuFallback": given["cpu_fallback"],
            "fps": given["fps"],
            "watch": given["watch"],
            "keyframesOnly": given["keyframes_only"],
            "mask": given["mask"],
            "pathPattern": given["path_pattern"],
            "localClock": given["local_clock"],
            "settleSeconds": given["settle_seconds"],
            "exclude": list(given["exclude"]),
            **{key: given[key] for key in ("timezone", "from", "to", "stream")},
            "tensors": group("tensors", size=given["tensors"], store=store, **refinements),
            "thumbnails": group(
                "thumbnails", width=given["thumbnails"], quality=given["thumbnail_quality"]
            ),
            "contactSheet": given["contact_sheet"],
            "plugin": list(given["plugin"]) or None,
            "replace": given["replace"],
        }
    )
    if spec is None:
        paths = [re.sub(r"(/\d+)+$", "", fault.path) for fault in faults]
        paths = [re.sub(r"^/plugin/\d+/", "/plugin's ", path) for path in paths]
        names = [OPTIONS_BY_PATH.get(path, f"--{path[1:]}") for path in paths]
        raise click.UsageError(
            "; ".join(f"{name} {fault.message}" for name, fault in zip(names, faults, strict=True))
        )
    return anchored(spec, Path.cwd())
