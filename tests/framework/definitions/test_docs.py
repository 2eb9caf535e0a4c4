import json
import re

import pytest

from framework.definitions import json_schema
from tests.support.documents import warnings
from tests.support.needs import ROOT

KINDS = json_schema()["$defs"]
JOB = KINDS["job"]["properties"]
PAGES = {
    "apps.md": [KINDS["app"], KINDS["group"]],
    "jobs.md": [KINDS["job"], JOB["run"], JOB["schedules"]["items"]],
    "video.md": [KINDS["app"]["properties"]["video"]],
}


@pytest.mark.parametrize("page", PAGES)
def test_the_reference_names_every_key_and_its_examples_are_valid(page):
    text = (ROOT / "docs" / page).read_text()
    keys = {key for part in PAGES[page] for key, shape in part["properties"].items() if shape}
    assert {key for key in keys if f"`{key}" not in text} == set()
    examples = re.findall(r"```json\n(.*?)```", text, re.DOTALL)
    assert examples
    assert not any(warnings(json.loads(example)) for example in examples)
