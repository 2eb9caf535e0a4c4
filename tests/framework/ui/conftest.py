import pytest

from tests.support.dashboard.browser import Visit, chromium


# Not for the session: while Playwright is open, no other event loop can run on this thread.
@pytest.fixture(scope="package")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def visit(browser, start_api):
    """Opens a tab. It fails the test at any error of a script, or request to another place."""
    visits = []
    yield lambda url, **options: visits.append(Visit(browser, url, **options)) or visits[-1]
    for each in visits:
        each.close()


@pytest.fixture
def open_page(visit, api):
    return visit(api.url).open
