"""What holds on every page: keys, themes, prefixes, credentials and plain text."""

import re

import pytest
from playwright.sync_api import expect

from framework.api.access.admission import Access
from framework.api.access.credentials import Credentials
from framework.model.task import TaskState
from framework.scheduling.events import Disconnected
from tests.support.api.people import ACCESS, ADMIN, READER, TEXT
from tests.support.api.served import job
from tests.support.dashboard.browser import confirm, press, shows, signed_in, tab
from tests.support.dashboard.proxy import prefixed
from tests.support.dashboard.staging import bind, node, tasks_of
from tests.support.needs import ROOT
from tests.support.waiting import until

MARKUP = "<img src=x onerror=alert(1)><u>#?%"

# The texts that stand out too little from all that is painted behind them, by WCAG's rule.
FAINT = """() => {
  const brush = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  function light(colours) {
    for (brush.fillStyle of colours) brush.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...brush.getImageData(0, 0, 1, 1).data].map((code) => code / 255)
      .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  }
  const behind = (e) =>
    e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const ratio = (e) => light(behind(e)) / light([getComputedStyle(e).color]);
  return [...document.querySelectorAll("#frame *")]
    .filter((e) => [...e.childNodes].some((node) => node.data?.trim()))
    .filter((e) => Math.max(ratio(e), 1 / ratio(e)) < 4.5)
    .map((e) => e.textContent);
}"""


def test_keyboard_alone(api, open_page):
    for id in ("/one", "/two", "/three"):
        api.deployed(id)
    page = open_page()
    keys, focused = page.keyboard, page.locator(":focus")
    shows(page, "2 nodes")
    keys.press("Tab")
    expect(focused).to_have_text("Skip to the page")
    keys.type("ga")
    shows(page, "/three")
    keys.type("/t")
    expect(page.locator("tbody tr")).to_have_count(2)
    keys.press("Escape")
    keys.type("jjkj")
    keys.press("Enter")
    expect(page.locator("h1")).to_have_text("/two")
    for key in ("Tab", "Tab", "Enter", "2", "Enter"):
        keys.press(key)
    shows(page, "2 of 2 tasks")
    expect(focused).to_have_text("Scale")
    keys.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Next row")
    keys.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_light_and_dark_are_both_readable_and_a_choice_is_kept(api, visit):
    api.deployed("/web")
    api.add("/big", mem=9000)
    api.add("/crash", "false", backoffSeconds=300)
    tab = visit(api.url)
    tab.page.emulate_media(color_scheme="dark")
    places = {"cluster": "2 nodes", "apps": "/web", "apps/big?tab=configuration": "Definition"}
    for ground in ("rgb(14, 16, 21)", "rgb(246, 247, 249)"):
        for place, text in places.items():
            shows(page := tab.open(place), text)
            expect(page.locator("body")).to_have_css("background-color", ground)
            assert page.evaluate(FAINT) == []
        if "14" in ground:
            press(page, "Switch between light and dark")
            page.reload()


def test_nothing_scrolls_sideways_in_a_narrow_window(api, open_page):
    api.deployed("/vision/detector", gpus=1)
    bind(api, "/vision/detector")
    api.add("/big", mem=9000)
    api.post("/v1/jobs", job("vision.nightly"))
    too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    for place, text in {
        "cluster": "2 nodes",
        "cluster/gpu-1-id": "Held by",
        "teams": "GPU-hours",
        "apps": "Memory",
        "apps/vision/detector": "Devices",
        "apps/big?tab=configuration": "Definition",
        "jobs": "Schedule",
        "deployments": "Stuck",
    }.items():
        shows(page := open_page(place), text)
        for width in (360, 800, 1100, 1200):
            page.set_viewport_size({"width": width, "height": 700})
            assert not page.locator("html, .table").evaluate_all(too_wide), (place, width)


def test_behind_a_prefix_with_credentials_and_through_an_outage(start_api, visit):
    api = start_api(access=ACCESS)
    assert api.call("GET", "/").status_code == 401
    api.session.auth = ADMIN
    [task] = api.deployed("/web")
    api.cluster.logs[task["id"], "stdout"] = b"hello\n"
    with prefixed(api.url) as proxy:
        visiting = visit(proxy.url, **signed_in(ADMIN))
        page = visiting.open("apps/web")
        tab(page, "Logs")
        shows(page, "hello")
        press(page, "Restart")
        confirm(page, "Restart")
        until(lambda: {each["id"] for each in api.running("/web")} - {task["id"]})
        assert any("/v2/events" in url for url in visiting.requested)

        proxy.is_down = True
        api.put("/v2/apps/web", {"instances": 2}, force=True)
        shows(page, "This is what was last known", "/web")
        proxy.is_down = False
        expect(page.locator(".connection")).to_contain_text(re.compile("Live.*operator"))
        api.cluster.post(Disconnected("the master is gone"))
        shows(page, "not connected to its cluster")


def test_a_reader_is_offered_nothing_that_would_be_refused(start_api, visit):
    api = start_api(access=ACCESS)
    api.session.auth = ADMIN
    api.deployed("/web", env={"KEY": "hunter2"})
    visiting = visit(api.url, **signed_in(READER))
    page = visiting.open("apps/web?tab=logs")
    expect(page.locator(".tabs a")).to_have_text(["Tasks1", "Configuration", "Versions"])
    expect(page.locator("main button")).to_have_count(0)
    tab(page, "Configuration")
    shows(page, "KEY=***")
    assert not any("/logs/" in url for url in visiting.requested)
    api.session.auth = READER
    assert api.call("GET", "/v2/dashboard/recordings/a/thumbnail").status_code == 403


def test_the_sidebar_shows_all_of_a_long_role(start_api, visit):
    ada, role = ("ada", "vision-secret-0123456789"), "admin:/computer-vision-research"
    api = start_api(access=Access(Credentials.parse(f"{TEXT}ada {role} {ada[1]}")))
    line = visit(api.url, **signed_in(ada)).open().locator(".connection small", has_text=role)
    assert line.evaluate("line => line.scrollWidth <= line.clientWidth")


def test_signing_out_and_a_changed_secret_lead_to_signing_in(start_api, visit):
    access = Access(Credentials.parse(TEXT))
    api = start_api(access=access)
    visiting = visit(api.url, color_scheme="light")  # an option gives it credentials of its own
    page = visiting.page

    def sign_in():
        """The browser keeps these as it keeps those that are typed."""
        page.goto(api.url.replace("//", f"//{READER[0]}:{READER[1]}@") + "/v2/whoami")
        visiting.requested.clear()
        shows(visiting.open("apps"), "No apps yet")

    sign_in()
    press(page, "Sign out")
    shows(page, "You have signed out")
    visiting.requested.clear()
    with page.expect_response(f"{api.url}/") as asked:
        press(page, "Sign in")
    assert asked.value.status == 401
    refusal = api.session.get(api.url, auth=("a", "b"), headers={"Accept": "text/html"})
    assert "<h1>Sign in</h1>" in refusal.text and "WWW-Authenticate" in refusal.headers

    sign_in()
    object.__setattr__(access, "credentials", Credentials.parse(TEXT.replace("0123", "3210")))
    press(page, "Jobs")
    shows(page, "Your credentials are no longer accepted")


def test_markup_stays_text(start_api, visit):
    api = start_api(nodes=[node(MARKUP, gpus=1, pool=MARKUP, gpu_model=MARKUP)])
    api.deployed("/web", cmd=MARKUP, gpus=1, labels={MARKUP: MARKUP}, env={"A": MARKUP})
    api.report(tasks_of(api, "/web")[0].id, TaskState.FAILED, message=MARKUP)
    [task] = api.await_running("/web")
    api.cluster.logs[task["id"], "stdout"] = MARKUP.encode()
    api.add("/waits", constraints=[["rack", "CLUSTER", MARKUP]])
    api.post("/v1/jobs", job("nightly", description=MARKUP))
    visiting = visit(api.url)
    visiting.open("cluster").locator(".node").click()
    expect(visiting.page.locator("h1")).to_have_text(MARKUP)
    for place in (
        *(
            "cluster",
            "jobs",
            "jobs/nightly",
            "deployments",
            "waiting",
            "editor?app=/web",
            f"tasks/{task['id']}",
        ),
        *("apps/web", "apps/web?tab=configuration", "apps/web?tab=logs", "apps/<u>", "jobs/<u>%"),
    ):
        page = visiting.open(place)
        expect(page.locator("body")).not_to_have_class("loading")
        shows(page, "Not found" if "<" in place else MARKUP)
        expect(page.locator("main :is(img, u)")).to_have_count(0)


def test_no_script_can_turn_text_into_markup():
    scripts = "".join(path.read_text() for path in (ROOT / "framework" / "ui").rglob("*.js"))
    assert "createTextNode" in scripts
    assert not re.findall(r"\w+HTML\w*|document\.write|DOMParser|srcdoc|\beval\b", scripts)


@pytest.mark.parametrize("name", ["%2E%2E/__init__.py", "%2Fetc/passwd", "lib", "main.js%00"])
def test_only_the_dashboards_own_files_are_served(api, name):
    assert api.call("GET", f"/ui/{name}").status_code == 404


def test_a_file_is_sent_again_only_if_it_has_changed(api):
    first = api.call("GET", "/ui/main.js")
    assert first.headers["Content-Type"] == "text/javascript; charset=utf-8"
    api.session.headers["If-None-Match"] = first.headers["ETag"]
    assert [api.call("GET", path).status_code for path in ("/ui/main.js", "/")] == [304, 200]
