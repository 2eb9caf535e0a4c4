"""What to do when a test's equipment or sample data is missing."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def unavailable(reason):
    """CI must run every real component. Elsewhere the test is skipped, with the reason."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def samples(kind):
    """Other people's files of one kind (`apps`, `video`), which the project does not hold."""
    folder = Path(os.environ.get("FRAMEWORK_SAMPLES", ROOT.parent / "shared")) / kind
    return sorted(path for path in folder.glob("*") if path.name != "SOURCES.tsv")


def each_sample(kind, name="path", among=None):
    """Parametrize a test over the samples, or skip it by name where there are none."""
    skip = pytest.mark.skip(reason=f"no {kind} samples: set FRAMEWORK_SAMPLES to their folder")
    paths = [path for path in samples(kind) if among is None or path.name in among]
    cases = [pytest.param(path, id=path.name) for path in paths]
    return pytest.mark.parametrize(name, cases or [pytest.param(None, marks=skip)])
