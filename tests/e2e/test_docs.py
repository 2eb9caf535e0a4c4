"""The manual's commands run, its definitions are valid, and its links lead somewhere."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from framework import cli, definitions
from tests.support import clips, reference
from tests.support.manual import IN_THE_BACKGROUND, blocks, script_of
from tests.support.mesos.cluster import SCRIPTS, Cluster
from tests.support.needs import ROOT
from tests.support.running import lines_of
from tests.support.waiting import free_port, until

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_OWN_TEST = {"recordings-to-clips.md"}
MASTER = "127.0.0.1:5050"
PRINTS = {
    "one-machine.md": r"my card: .*4 succeeded.*\nada ",
    "first-cluster.md": r"\[1\] rank 1 of 2 meets at \S+:\d+.*\nvision ",
}
STRICT_CURL = """curl() { command curl -fsS --noproxy '*' "$@"; }\n"""


def each_page(pages=PAGES):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def needs_a_scheduler(script):
    clients = "app|job|exec|task|node|pool|quota|usage|why|state"
    is_client = re.search(rf"framework ({clients})\b|localhost:8080|FRAMEWORK_URL", script)
    return is_client and IN_THE_BACKGROUND not in script


def needs_mesos(script):
    return needs_a_scheduler(script) or MASTER in script


def pages_to_run(on_mesos):
    scripts = {page: script_of(page) for page in PAGES if page.name not in WITH_OWN_TEST}
    return [page for page, text in scripts.items() if text and bool(needs_mesos(text)) == on_mesos]


def follow(script, here, url=None):
    shutil.copytree(ROOT / "examples", here / "examples")
    clips.clip(here / "recordings" / "a.mp4")
    listen = f"127.0.0.1:{free_port()}"
    environment = {
        **os.environ,
        "PATH": f"{SCRIPTS}:{os.environ['PATH']}",
        "CUDA_VISIBLE_DEVICES": "",
        "FRAMEWORK_LISTEN": listen,
        "FRAMEWORK_URL": url or f"http://{listen}",
        "XDG_STATE_HOME": str(here / "state"),
    }
    script = script.replace(" ~/", f" {here}/home/")
    shell = ["bash", "-euxo", "pipefail", "-c", STRICT_CURL + script]
    done = subprocess.run(
        ["timeout", "240", *shell], cwd=here, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@each_page(pages_to_run(on_mesos=False))
def test_the_commands_run(page, tmp_path):
    assert re.search(PRINTS.get(page.name, ""), follow(script_of(page), tmp_path), re.DOTALL)
    assert not list(tmp_path.glob("*.token")), "the page leaves secrets in the clone"


@each_page(pages_to_run(on_mesos=True))
def test_the_commands_run_on_mesos(page, mesos, serve, tmp_path):
    mesos.add_agent("cpu", "cpus:4;mem:8192")
    mesos.add_agent("gpu", "cpus:4;mem:8192;gpus:2")
    script = script_of(page).replace(MASTER, mesos.address)
    if needs_a_scheduler(script):
        framework = serve("--master", mesos.address)
        script = script.replace("localhost:8080", f"127.0.0.1:{framework.port}")
        printed = follow(script, framework.folder, framework.url)  # which holds its state.db
    else:
        (tmp_path / "here").mkdir()
        printed = follow(script, tmp_path / "here")
        assert not list(tmp_path.glob("here/*.token")), "the page leaves secrets in the clone"
    assert re.search(PRINTS.get(page.name, ""), printed, re.DOTALL), printed


@each_page(reference.pages())
def test_the_generated_tables_are_current(page):
    assert page.read_text() == reference.current(page), "run scripts/reference"


def test_the_examples_that_serve_come_up(serve, tmp_path):
    probe = tmp_path / "nvidia-smi"
    probe.write_text(f"#!/bin/sh\necho probed > {tmp_path}/said\n")
    probe.chmod(0o755)
    files = [ROOT / "examples" / f"{name}.json" for name in ("cpu-service", "group", "gpu-app")]
    one_gpu = {"FRAMEWORK_GPU_COUNT": "1", "FRAMEWORK_GPU_MEMORY_BYTES": str(2**34)}
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", **one_gpu}
    framework = serve("--cpus", 4, *files, environment=environment)
    framework.await_deployments()
    apps = framework.get("/v2/apps", embed="apps.counts")["apps"]
    assert len(apps) == 4 and all(app["tasksRunning"] == app["instances"] for app in apps)
    assert lines_of(tmp_path / "said") == ["probed"]


def test_every_command_that_is_shown_exists_with_its_options():
    texts = (text for page in PAGES for text in blocks(page, "sh"))
    lines = [line for text in texts for line in text.replace("\\\n", " ").splitlines()]
    shown = [
        part for line in lines for part in line.split("|") if part.split()[:1] == ["framework"]
    ]
    assert len(shown) > 20
    for line in (each.partition(" -- ")[0] for each in shown):  # the rest is another program's
        unquoted = re.sub(r"'[^']*$", "", line) if line.count("'") % 2 else line  # it goes on
        command, words = cli.main, shlex.split(unquoted, comments=True)[1:]
        while isinstance(command, click.Group):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= known, line


def test_no_summary_in_the_help_is_cut_short():
    for words in ([], *([name] for name in cli.COMMANDS)):
        shown = CliRunner().invoke(cli.main, [*words, "--help"], terminal_width=78).output
        assert "...\n" not in shown.partition("\nCommands:")[2], shown


def test_every_definition_that_is_shown_or_shipped_is_valid():
    shown = [text for page in PAGES for text in blocks(page, "json") if re.match(r'{\s*"id"', text)]
    shipped = [path.read_text() for path in (ROOT / "examples").glob("*.json")]
    assert shown and shipped
    context = definitions.Context(default_network="default", directory=ROOT)
    for text in (*shown, *shipped):
        assert not definitions.read_definition(json.loads(text), context).warnings, text


@each_page()
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.usefixtures("start_mesos")
def test_the_trial_cluster_starts_and_stops(tmp_path):
    onlooker = Cluster(tmp_path, port=free_port())
    command = [sys.executable, "-m", "tests.support.mesos", "--port", str(onlooker.master.port)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as trial:
        try:
            assert trial.stdout.readline().startswith("Mesos is up")
            assert len(onlooker.agent_ids("cpu") + onlooker.agent_ids("gpu")) == 2
        finally:
            trial.send_signal(signal.SIGTERM)
            trial.stdout.read()
    assert trial.returncode == 0
    until(lambda: onlooker.ask("GET_AGENTS") is None)
