"""Writes the manual's tables of options and keys from the code. `scripts/reference` runs it.

A page holds such a part between `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import json
import re
from collections import Counter
from functools import reduce
from operator import getitem

import click
from attrs import fields

from executor.protocol.video_json import VIDEO
from executor.protocol.video_spec import Tensors
from framework import cli, definitions
from framework.cli.commands import frames
from framework.definitions.marathon.apps import APP
from framework.definitions.metronome.jobs import JOB
from framework.definitions.metronome.schedules import SCHEDULE
from framework.model import labels
from tests.support.needs import ROOT

PART = re.compile(r"(<!-- generated: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
SHARED_FROM = 6  # commands that have the same option
UNFIXED = ("role",)  # whose default is an option of the scheduler
WITH_PARTS = ("upgradeStrategy", "unreachableStrategy", "restart")  # each part has a row
# Editors show the keys' descriptions too, so the links into the manual are kept here.
SHARED_LINKS = {"video": "[Video](video.md)", "labels": "[labels](gpu-scheduling.md#labels)"}
APP_LINKS = {
    **SHARED_LINKS,
    "gpus": "[binding](gpu-nodes.md#binding)",
    "container": "[containers](#containers)",
    "networks": "[networks and ports](#networks-and-ports)",
    "constraints": "[constraints](#constraints)",
    "healthChecks": "[checks](#checks)",
    "upgradeStrategy": "[updates](#updates)",
}
JOB_LINKS = {
    **SHARED_LINKS,
    "dependencies": "[dependencies](#dependencies)",
    "schedules": "[schedules](#schedules)",
    "restart": "[retries](#retries)",
}


def table(heads, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| " + " | ".join(heads) + " |", "|---" * len(heads) + "|", *lines])


def commands(command=cli.main, name="framework"):
    if not isinstance(command, click.Group):
        yield name, command
        return
    context = click.Context(command)
    for word in command.list_commands(context):
        yield from commands(command.get_command(context, word), f"{name} {word}")


def options(command):
    """The rows of its options, by their first flag."""
    context = click.Context(command)
    shown = (each for each in command.params if isinstance(each, click.Option) and not each.hidden)
    return {each.opts[0]: option_row(each, context) for each in shown}


def option_row(option, context):
    spelling, _ = option.get_help_record(context)
    spelling = re.sub(r" (INTEGER|FLOAT)( RANGE)?$", " N", spelling)
    meaning = re.sub(r"(?<=\w) \[default: (.*)\]", r". Default: \1.", option.help)
    default = option.get_help_extra(context).get("default")
    if default and "default" not in meaning.lower():
        meaning += f" Default: `{default}`."
    return f"`{spelling}`", meaning + (" Required." if option.required else "")


def shared_options():
    """Those of the clients. What `run` takes is listed there."""
    rows = Counter(row for _, command in commands() for row in options(command).values())
    of_run = options(dict(commands())["framework run"]).values()
    return [row for row, count in rows.items() if count >= SHARED_FROM and row not in of_run]


def listed_elsewhere(name):
    """Where a command's options may be described already, and those options."""
    if name == "framework frames":
        flags = {option_of(path) for path, _, _ in video_keys()}
        rows = [row for flag, row in options(frames.frames).items() if flag in flags]
        yield "[Video settings](video.md#settings)", rows
    if name != "framework run":
        yield "[As for `run`](#framework-run)", options(dict(commands())["framework run"]).values()
    yield "[Shared options](#shared-options)", shared_options()


def section(name, command):
    arguments = command.collect_usage_pieces(click.Context(command))[1:]
    about = " ".join(command.help.replace("\b", "").split())
    parts = [f"### {name}", f"`{' '.join([name, *arguments])}`: {about}" if arguments else about]
    own, pointers = options(command), []
    for place, rows in listed_elsewhere(name):
        if flags := [flag for flag, row in own.items() if row in rows]:
            own = {flag: row for flag, row in own.items() if flag not in flags}
            if flags := [flag for flag in flags if flag not in connection_flags(command)]:
                pointers.append(f"{place}: {', '.join(f'`{flag}`' for flag in flags)}.")
    if own:
        parts.append(table(("Option", "Meaning"), own.values()))
    return "\n\n".join([*parts, " ".join(pointers)] if pointers else parts)


def connection_flags(command):
    """Every client has them, as the page says once."""
    return ("--url", "--token-file", "--ca-bundle") if "--url" in options(command) else ()


def properties(schema):
    """Of an object, which may be one of several forms."""
    if "properties" in schema:
        return schema
    return next(filter(None, map(properties, schema.get("anyOf", ()))), None)


def keys(schema, prefix=""):
    for name, shape in schema["properties"].items():
        default = f"`{json.dumps(shape['default'])}`" if "default" in shape else ""
        yield prefix + name, "required" if name in schema.get("required", ()) else default, shape


def video_keys():
    lists = {  # whose defaults the schema leaves out
        f"tensors.{each.name}": f"`{list(each.default)}`"
        for each in fields(Tensors)
        if isinstance(each.default, tuple)
    }
    for name, default, shape in keys(VIDEO.schema()):
        yield name, default, shape
        if name != "plugin" and (inner := properties(shape)):
            for path, default, shape in keys(inner, f"{name}."):
                yield path, lists.get(path, default), shape


def option_of(path):
    spelt = frames.OPTIONS_BY_PATH.get("/" + path.replace(".", "/"))
    return spelt or "--" + re.sub("[A-Z]", lambda found: "-" + found[0].lower(), path)


def video_table():
    spellings = {flag: row[0] for flag, row in options(frames.frames).items()}
    spellings |= {"INPUTS": "`INPUTS...`"}
    rows = []
    for path, default, shape in video_keys():
        has_parts = path != "plugin" and properties(shape)
        option = "" if has_parts else spellings[option_of(path)]
        rows.append((f"`{path}`", option, default, shape["description"]))
    return table(("Key", "Option", "Default", "Meaning"), rows)


def plugin_table():
    found = keys(properties(VIDEO.schema()["properties"]["plugin"]))
    rows = [(f"`{name}`", default, shape["description"]) for name, default, shape in found]
    return table(("Key", "Default", "Meaning"), rows)


def definition_rows(schema, normal, links, prefix=""):
    """The defaults are read off `normal`, the normal form of a definition that sets nothing."""
    for name, shape in schema["properties"].items():
        if not shape:  # a key of replies, which is ignored
            continue
        value, path = normal.get(name), prefix + name
        is_plain = isinstance(value, str | int | float) and value != "" and name not in UNFIXED
        default = f"`{json.dumps(value).removesuffix('.0')}`" if is_plain else ""
        is_required = name in schema.get("required", ()) and not prefix
        more = f" See {links[path]}." if path in links else ""
        yield f"`{path}`", "required" if is_required else default, shape["description"] + more
        if name in WITH_PARTS:
            yield from definition_rows(properties(shape), value, links, f"{name}.")


def definition_table(schema, normal, links):
    return table(("Key", "Default", "Meaning"), definition_rows(schema, normal, links))


def normal_form(document):
    read = definitions.read_definition(document, definitions.Context())
    return definitions.write_definition(read.value)


def app_table():
    return definition_table(APP.schema(), normal_form({"id": "a", "args": ["a"]}), APP_LINKS)


def job_table(schema, *path):
    run = {"ucr": {"image": {"id": "a"}}, "cpus": 1, "mem": 32, "disk": 0}
    normal = normal_form({"id": "a", "run": run, "schedules": [{"id": "a", "cron": "* * * * *"}]})
    return definition_table(schema, reduce(getitem, path, normal), JOB_LINKS)


def label_row(label):
    meaning = ("Only for jobs. " if label.only_for_jobs else "") + label.meaning
    return f"`{label}`", label.value.described, label.default, meaning


PARTS = {
    "app keys": app_table,
    "job keys": lambda: job_table(JOB.schema()),
    "run keys": lambda: job_table(JOB.schema()["properties"]["run"], "run"),
    "schedule keys": lambda: job_table(SCHEDULE.schema(), "schedules", 0),
    "labels": lambda: table(("Label", "Value", "Default", "Meaning"), map(label_row, labels.ALL)),
    "commands": lambda: "\n\n".join(section(*each) for each in commands()),
    "shared options": lambda: table(("Option", "Meaning"), shared_options()),
    "video keys": video_table,
    "plugin keys": plugin_table,
}


def pages():
    return [page for page in sorted(ROOT.glob("docs/*.md")) if PART.search(page.read_text())]


def current(page):
    """Its text as it should be."""

    def written(part):
        text = PARTS[part[2]]().replace(f"]({page.name}#", "](#")
        return f"{part[1]}\n{text}\n\n{part[3]}"

    return PART.sub(written, page.read_text())


if __name__ == "__main__":
    for each in pages():
        if (text := current(each)) != each.read_text():
            each.write_text(text)
            print(f"Rewrote {each.relative_to(ROOT)}")
