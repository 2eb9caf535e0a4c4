import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from framework.cli.commands.schema import schema
from framework.cli.commands.validate import validate
from framework.definitions import json_schema
from tests.support.documents import GROUP, OLD_DOCKER_APP, VIDEO_APP, app, job


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, document in files.items():
            (tmp_path / name).write_text(json.dumps(document))
        return CliRunner().invoke(validate, [*arguments, *files], catch_exceptions=False)

    return run


def test_each_kind_is_recognised(run):
    result = run(a=app(gpu=1), g=GROUP, j=job())
    assert result.exit_code == 0
    assert result.stdout == "a: valid app /a\ng: valid group /shop\nj: valid job a\n"
    assert result.stderr == 'warning: a: /gpu: unknown key, ignored: did you mean "gpus"?\n'


def test_every_file_is_judged_even_after_a_bad_one(run):
    result = run("missing", ".", bad=app(gpus=0.5), many=[app()], reply={"app": app()}, good=app())
    assert (result.exit_code, result.stdout) == (1, "good: valid app /a\n")
    assert result.stderr.splitlines() == [
        "error: missing: cannot be read: No such file or directory",
        "error: .: cannot be read: Is a directory",
        "error: bad: /gpus: must be a whole number, not 0.5 (Mesos would answer TASK_ERROR)",
        'error: many: is a list: put apps in a group, {"id": "/", "apps": [...]}',
        "error: reply: /app: this is a reply of the API: keep only what is inside it",
    ]


def test_a_recording_given_by_mistake_is_not_read_whole(run, tmp_path):
    with (tmp_path / "big.mp4").open("wb") as file:
        file.truncate(2**33)
    assert "too large for a definition" in run("big.mp4").stderr


@pytest.mark.parametrize("document", [OLD_DOCKER_APP, VIDEO_APP, GROUP, job()])
def test_the_normal_form_is_its_own_normal_form(run, document):
    normal = run("--json", first=document).stdout
    assert run("--json", second=json.loads(normal)).stdout == normal


def test_no_file_is_a_usage_error(run):
    assert run().exit_code == 2


def test_standard_input():
    command = [sys.executable, "-m", "framework", "validate", "-"]
    result = subprocess.run(command, input=json.dumps(app()).encode("utf-16"), capture_output=True)
    assert (result.returncode, result.stdout) == (0, b"-: valid app /a\n")


def test_schema():
    assert json.loads(CliRunner().invoke(schema).stdout) == json_schema()
