"""The editor changes only what its user means to."""

import json

from playwright.sync_api import expect

from tests.support.api.served import app, job
from tests.support.dashboard.browser import confirm, edit, press, row, shows
from tests.support.running import NO_WAITS


def test_another_id_is_a_fault_and_duplicate_keeps_the_text(api, open_page):
    api.deployed("/prod", portDefinitions=[{"port": 0}])
    api.post("/v1/jobs", job("prod"))
    before = api.get("/v1/jobs/prod"), api.app("/prod")
    for place, title, verb in (("app=/prod", "/prod", "Deploy"), ("job=prod", "prod", "Save")):
        shows(page := open_page(f"editor?{place}"), f"Edit {title}", "A valid")
        edit(page, 'prod"', 'staging"')
        edit(page, "sleep 600", "sleep 5")
        press(page, verb)
        expect(page.locator(".line.error")).to_contain_text(f'staging",must stay {title}')
        press(page, "Duplicate")
        press(page, "Create")
        expect(page.locator("h1")).to_have_text(title.replace("prod", "staging"))
    assert (api.get("/v1/jobs/prod"), api.app("/prod")) == before
    assert api.app("/staging")["cmd"] == api.get("/v1/jobs/staging")["run"]["cmd"] == "sleep 5"
    assert api.app("/staging")["portDefinitions"] != api.app("/prod")["portDefinitions"]

    press(page, "Duplicate")
    press(page, "Create")
    expect(page.locator("h1")).to_have_text("staging-copy")


def test_a_draft_outlives_a_reload_and_warns_of_what_it_would_undo(api, open_page):
    api.deployed("/web", labels=NO_WAITS)
    shows(page := open_page("editor?app=/web"), "A valid app")
    field = page.get_by_label("Definition")
    api.put("/v2/apps/web", {"instances": 2})
    expect(page.locator(".editor .code")).to_contain_text('"instances": 2')  # while untouched

    edit(page, "sleep 600", "sleep 5")
    page.reload()
    shows(page, "changes that you have not sent", "sleep 5")
    press(page, "Apps 1")
    api.put("/v2/apps/web", {"instances": 4}, force=True)
    page.go_back()
    expect(row(page, "/instances").locator("td")).to_have_text(["/instances", "2", "4"])
    press(page, "Deploy")
    dialog = page.get_by_role("dialog")
    expect(row(dialog, "/instances")).to_have_count(1)
    api.put("/v2/apps/web", {"mem": 48}, force=True)  # while the dialog is open
    confirm(page, "Replace it")
    expect(row(dialog, "/mem").locator("td")).to_have_text(["/mem", "32", "48"])
    confirm(page, "Cancel")
    assert (api.app("/web")["instances"], api.app("/web")["cmd"]) == (4, "sleep 600")

    press(page, "Discard my changes")
    assert json.loads(field.input_value())["instances"] == 4
    edit(page, "sleep 600", "sleep 7")
    api.delete("/v2/apps/web")
    shows(page, "/web has been removed", "sleep 7")


def test_what_would_be_refused_is_not_called_valid(api, open_page):
    api.deployed("/web")
    api.post("/v1/jobs", job("nightly"))
    docker = {"type": "DOCKER", "docker": {"image": "a"}}
    page = open_page("editor")
    for definition, level, line in (
        (app("/web"), "error", '"id": "/web",/web already exists'),
        (job("nightly"), "error", "nightly already exists"),
        (app("/web/below"), "error", "An app with id [/web] already exists"),
        (app("/a", dependencies=["/web", "/gone"]), "warning", '"/gone"/gone does not exist'),
        (job("a", dependencies=[{"id": "gone"}]), "error", "unknown jobs"),
        (app("/a", container=docker, gpus=1), "error", '"gpus": 1GPU resources only work'),
    ):
        page.get_by_label("Definition").fill(json.dumps(definition, indent=1))
        expect(page.locator(f".line.{level}")).to_contain_text(line)
    shows(open_page("editor?job=nightly"), "A valid job")
    page.get_by_label("Definition").fill(json.dumps(app("/nightly")))
    shows(page, "this defines the app /nightly, not the job nightly")

    shows(open_page("editor?example=job"), "A valid job")
    press(page, "Cancel")
    expect(page.locator("h1")).to_have_text("Jobs")


def test_a_cure_needs_no_override_of_the_apps_own_deployment(api, open_page):
    api.add("/big", mem=9000)
    shows(page := open_page("apps/big"), "cannot start")
    expect(page.locator("main")).not_to_contain_text("--force")
    press(page, "Edit")
    shows(page, "A valid app")
    edit(page, "9000", "90")
    press(page, "Deploy")
    shows(page, "1 of 1 task running")
