"""Teams' GPUs, and what a team's admin is offered."""

import re

from playwright.sync_api import expect

from framework.api.access.admission import Access
from framework.api.access.credentials import Credentials
from framework.model.teams import team_of
from tests.support.api.people import ADMIN, TEXT
from tests.support.api.served import app, job
from tests.support.dashboard.browser import confirm, press, row, shows, signed_in
from tests.support.dashboard.staging import node, past_use

ADA = ("ada", "vision-secret-0123456789")


def test_a_team_is_shown_against_its_quota_and_over_time(start_api, visit):
    api = start_api(nodes=[node("box", gpus=8)])
    api.put("/v2/quotas/vision", {"gpus": 2, "limit": 4})
    borrows = {"labels": {"PREEMPTIBLE": "true"}, "upgradeStrategy": {"minimumHealthCapacity": 0}}
    api.add("/vision/train", gpus=1, instances=5, **borrows)
    past_use(api, "/vision/old", {3: (3, 1)})
    past_use(api, "/speech/old", {2: (12, 0, 12)})
    page = visit(api.url).open("teams")
    expect(row(page, "vision").locator(".numeric")).to_have_text(["4", "2", "4", "1", "3"])
    expect(row(page, "speech").locator(".numeric").last).to_have_text("12")
    widths = "all => all.map(each => each.style.width || each.style.left)"
    parts = row(page, "vision").locator(".bar span, .mark")
    assert parts.evaluate_all(widths) == ["40%", "40%", "20%", "40%", "80%"]

    press(page, "speech")
    expect(page.locator(".tiles")).to_contain_text("Not measured")
    expect(page.locator("main")).not_to_contain_text("% idle")
    expect(page.locator(".chart [title$='0 idle, 12 not measured']")).to_have_count(1)
    page.go_back()

    press(page, "vision")
    shows(page, "2 borrowed", "33% idle", "/vision/old", "limit")
    expect(page.locator("article h2")).to_have_text(["/vision/train"])
    expect(page.locator(".reason")).to_have_text(re.compile("^vision "))
    titles = page.locator(".chart .step").evaluate_all("all => all.map(each => each.title)")
    assert len(titles) == 24 and sum(t.endswith(": 3 GPUs held, 1 idle") for t in titles) == 1
    page.get_by_label("Period").select_option("30d")
    expect(page.locator(".chart .step")).to_have_count(30)

    press(page, "Set quota")
    page.get_by_role("spinbutton", name="Limit").fill("")
    confirm(page, "Save")
    shows(page, "A guarantee of 2 GPUs · no limit", "3 borrowed")
    expect(page.locator("article")).to_have_count(0)


def test_a_teams_admin_is_offered_only_what_would_work(start_api, visit):
    lines = f"{TEXT}ada admin:/vision {ADA[1]}\nallow /vision user vision"
    api = start_api(access=Access(Credentials.parse(lines)))
    api.session.auth = ADMIN
    for team in ("vision", "visionary"):
        api.add(f"/{team}/a")
        api.add(f"/{team}/big", mem=9000)
        api.post("/v1/jobs", job(f"{team}.j"))
    api.put("/v2/apps", [app(f"/{team}/both", mem=9000) for team in ("vision", "visionary")])
    visiting = visit(api.url, **signed_in(ADA))
    for place, text, offered in (
        ("apps/vision/a", "Logs", ["Scale", "Restart", "Edit", "Duplicate", "Remove", "Kill"]),
        ("apps/visionary/a", "/visionary/a", []),
        ("jobs/vision.j", "vision.j", ["Run now", "Edit", "Duplicate", "Remove"]),
        ("jobs/visionary.j", "visionary.j", []),
        ("deployments", "/visionary/big", ["Roll back", "Stop"]),
        ("cluster/cpu-1-id", "/visionary/a", ["Kill"]),
        ("teams/vision", "No guarantee", []),
        ("editor?app=/visionary/a", "Only an admin of its team", []),
    ):
        shows(page := visiting.open(place), text)
        expect(page.locator("main .button")).to_have_text(offered)
    shows(visiting.open("editor"), "/vision/hello", "A valid app")
    page.get_by_label("Definition").fill('{"id": "/speech/a", "cmd": "true"}')
    shows(page, "belongs to the team speech")

    ids = ["/a", "/a/b", "/a.b", "/a.b/c/d", "a", "a.b", "a.b.c/run", "a/run.1"]
    judge = 'async (ids) => ids.map((await import("./ui/lib/session.js")).teamOf)'
    assert page.evaluate(judge, ids) == [team_of(id) for id in ids]
