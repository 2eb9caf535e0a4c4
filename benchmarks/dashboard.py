"""The dashboard on a large cluster, beside a client that only fetches the API's listing.

    python benchmarks/dashboard.py [--nodes 1000] [--apps 2000] [--repeats 5] [--seconds 30]
    python benchmarks/dashboard.py --busy --seconds 15    # only the cost on a busy cluster

The scheduler, its API and Chromium are real. The cluster only pretends to run tasks.

first    From opening a tab with an empty cache to its rows. The peer fetches the listing.
ready    The same, in a tab that shows another page.
change   From sending a change to its showing. The peer fetches the listing right after sending.
cost     The scheduler's CPU time for an open page, while nothing changes and while a task ends
         every second. The peer fetches the listing every 5 seconds.
"""

import argparse
import gc
import itertools
import statistics
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from attrs import frozen

sys.path.insert(0, str(Path(__file__).parents[1]))

from framework.model.task import TaskState
from framework.scheduling import core
from tests.support import invariants
from tests.support.api.served import Served
from tests.support.dashboard.browser import Visit, chromium
from tests.support.dashboard.staging import crowd, tasks_of

DELAYS = ("first", "ready", "change")
POLL = 5  # seconds
QUIET = 2  # seconds after which a page takes a change for a first one
SETTLING = 15  # seconds in which the new apps' trials end
BUSY_APP = "/team-2/app-2"

WHEN_IT_SHOWS = """
const read = () => document.querySelector("%s")?.textContent;
let last;
new MutationObserver(() => {
  if (read() === last) return;
  last = read();
  requestAnimationFrame(() => setTimeout(() => (window.paintedAt = Date.now())));
}).observe(document, { subtree: true, childList: true, characterData: true });
"""
FETCH = "async (url) => { await (await fetch(url)).json(); return Date.now(); }"


@frozen
class Page:
    place: str
    listing: str  # the peer's
    figure: str  # selects a text that the change alters
    change: dict  # the fields of a new app


PAGES = [
    Page("cluster", "v2/nodes", ".tile .value", {"gpus": 1}),
    Page("apps", "v2/apps", ".pager span", {}),
    Page("waiting", "v2/queue?embed=explanation", ".pager span", {"gpus": 9}),
]
_numbers = itertools.count()


@contextmanager
def new_tab(browser, api, page):
    visit = Visit(browser, api.url, color_scheme="light")  # an option gives it an empty cache
    visit.page.add_init_script(WHEN_IT_SHOWS % page.figure)
    yield visit.page
    visit.close()


def now():
    return int(time.time() * 1000)


def until_painted(tab, action):
    """Milliseconds from the action's start."""
    began = now()
    action()
    painted = tab.wait_for_function(
        "t => window.paintedAt >= t && paintedAt", arg=began, polling=100
    )
    tab.wait_for_timeout(QUIET * 1000)
    return painted.json_value() - began


def until_fetched(tab, page, action):
    began = now()
    action()
    return tab.evaluate(FETCH, page.listing) - began


def delays(browser, api, page):
    """Ours and the peer's, for each of DELAYS."""

    def change():
        api.add(f"/new-{next(_numbers)}", **page.change)

    with new_tab(browser, api, page) as tab:
        ours = [until_painted(tab, lambda: tab.goto(f"{api.url}/#/{page.place}"))]
        tab.evaluate("location.hash = '#/jobs'")
        tab.get_by_text("No jobs yet").wait_for()
        tab.wait_for_timeout(QUIET * 1000)
        ours.append(until_painted(tab, lambda: tab.evaluate(f"location.hash = '#/{page.place}'")))
        ours.append(until_painted(tab, change))
    with new_tab(browser, api, page) as tab:
        actions = (lambda: tab.goto(f"{api.url}/ping"), lambda: None, change)
        return ours, [until_fetched(tab, page, action) for action in actions]


def medians(runs):
    return map(statistics.median, zip(*runs, strict=True))


def load(api, seconds, *, busy, each_poll=lambda: None):
    """Percent of a core that the scheduler's thread takes, less its decisions.

    No page changes those, and their time varies by more than a page costs.
    """
    conclude, deciding = core.conclude, []

    def timed(*arguments):
        began = time.thread_time()
        step = conclude(*arguments)
        deciding.append(time.thread_time() - began)
        return step

    def used():
        return time.thread_time() - sum(deciding)

    with patch.object(core, "conclude", timed):
        began, before = time.monotonic(), api.on_loop(used)
        for second in range(seconds):
            if busy:
                api.report(tasks_of(api, BUSY_APP)[0].id, TaskState.KILLED)
            if second % POLL == 0:
                each_poll()
            time.sleep(max(began + second + 1 - time.monotonic(), 0))
        return 100 * (api.on_loop(used) - before) / (time.monotonic() - began)


def costs(browser, api, page, options, exclusive):
    """Ours, by whether the cluster is busy, and the peer's: beyond what it takes with no page."""
    seconds, cases = options.seconds, (True,) if options.busy else (False, True)
    with new_tab(browser, api, page) as tab:
        until_painted(tab, lambda: tab.goto(f"{api.url}/#/{page.place}"))
        ours = {busy: load(api, seconds, busy=busy) - exclusive[busy] for busy in cases}
    api.get(f"/{page.listing}")  # the first fills caches
    polled = load(api, seconds, busy=False, each_poll=lambda: api.get(f"/{page.listing}"))
    return ours, polled - exclusive[False]


def show(name, page, ours, peers, unit):
    figures = f"{ours:7.2f} {unit}, peer {peers:7.2f} {unit}, ratio {ours / peers:.2f}"
    print(f"{page.place:8} {name:12} {figures}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--apps", type=int, default=2000, help="at least 300")
    parser.add_argument("--repeats", type=int, default=5, help="of which the median is given")
    parser.add_argument("--seconds", type=int, default=30, help="for each cost; a multiple of 5")
    parser.add_argument("--busy", action="store_true", help="only the cost on a busy cluster")
    options = parser.parse_args()
    invariants.check = lambda state: None  # only tests pay for it
    api = crowd(Served, options.nodes, options.apps)
    api.await_running(BUSY_APP)
    time.sleep(SETTLING)
    gc.freeze()  # or one full collection would outweigh whichever side it fell on
    with chromium() as browser:
        exclusive = {busy: load(api, options.seconds, busy=busy) for busy in (False, True)}
        for page in PAGES:
            if not options.busy:
                runs = [delays(browser, api, page) for _ in range(options.repeats)]
                for name, *both in zip(DELAYS, *map(medians, zip(*runs, strict=True)), strict=True):
                    show(name, page, *both, "ms")
            ours, peers = costs(browser, api, page, options, exclusive)
            for busy, cost in ours.items():
                show("cost, busy" if busy else "cost, quiet", page, cost, peers, "% ")
    api.close()


if __name__ == "__main__":
    main()
