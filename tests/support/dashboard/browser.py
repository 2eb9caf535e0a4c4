"""Real Chromium, which reaches nothing but loopback."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.needs import program

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE = 60_000  # milliseconds; it only ends a failing test


@contextmanager
def chromium():
    executable = program("chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET)
        _context(browser).new_page()  # which keeps its window open
        yield browser
        browser.close()


def _context(browser, **options):
    options = {"viewport": {"width": 1100, "height": 700}, "locale": "en-GB", **options}
    context = browser.new_context(reduced_motion="reduce", **options)
    context.set_default_timeout(PATIENCE)
    return context


class Visit:
    """One tab on the dashboard at `url`, with a record of what it asked for and what went wrong."""

    def __init__(self, browser, url, **options):
        self.url = url
        self.requested, self.errors = [], []
        # A context is costly, and each server is an origin of its own, so tabs may share one.
        context = _context(browser, **options) if options else browser.contexts[0]
        self.page = context.new_page()
        self._opened = context if options else self.page
        self.page.on("request", lambda request: self.requested.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.on("console", self._note)

    def _note(self, message):
        # Chromium logs each refusal, which the page handles. Breaches of the CSP come here too.
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.errors.append(message.text)

    def open(self, place=""):
        self.page.goto(f"{self.url}/#/{place}")
        return self.page

    def close(self):
        self._opened.close()
        assert not self.errors, self.errors
        ours = (f"{self.url}/", f"blob:{self.url}/")
        assert [url for url in self.requested if not url.startswith(ours)] == []


def row(page, text):
    return page.locator("tbody tr", has_text=text)


def press(scope, name):
    """A button, or a link, by its whole name."""
    button, link = (scope.get_by_role(role, name=name, exact=True) for role in ("button", "link"))
    button.or_(link).first.click()


def tab(page, name):
    page.locator(".tabs a", has_text=name).click()


def confirm(page, verb):
    press(page.get_by_role("dialog"), verb)


def shows(page, *texts):
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)


def edit(page, old, new):
    """In the editor's text, once."""
    field = page.get_by_label("Definition")
    assert old in field.input_value()
    field.fill(field.input_value().replace(old, new, 1))


def signed_in(person):
    return {"http_credentials": {"username": person[0], "password": person[1]}}
