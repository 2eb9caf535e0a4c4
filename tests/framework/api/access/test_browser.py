"""The guard relies on what a browser says about its pages, so a real one is asked."""

import json

from tests.support.api.served import app
from tests.support.dashboard.browser import chromium

SEND = """async ([url, body]) => {
    await fetch(url, {method: "POST", mode: "no-cors", body}).catch(() => {});
}"""


def test_only_our_own_page_can_post(api, start_api, caplog):
    elsewhere, target = start_api().url, f"{api.url}/v2/apps"
    # As text/plain, the one field of this form is sent as a sound definition.
    field = """<input name='{"id": "form", "cmd": "sleep 1", "labels": {"a": "' value='"}}'>"""
    form = f"<form method=post enctype=text/plain action={target}>{field}<button>Go</button></form>"
    with chromium() as browser:
        page = browser.new_page(bypass_csp=True)  # a stranger's page has no policy of ours
        page.goto(f"{elsewhere}/ping")
        page.evaluate(SEND, [target, json.dumps(app("script"))])
        page.evaluate("html => document.body.innerHTML = html", form)
        with page.expect_navigation():
            page.click("button")
        page.goto(f"{api.url}/ping")
        page.evaluate(SEND, [target, json.dumps(app("ours"))])
    lines = [each.getMessage() for each in caplog.records if each.name == "framework.audit"]
    assert [line.partition("status=")[2][:3] for line in lines] == ["403", "403", "201"]
    assert [each["id"] for each in api.get("/v2/apps")["apps"]] == ["/ours"]
