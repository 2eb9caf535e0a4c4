"""Judges a fault run afterwards, from its history alone. It imports nothing of the product.

A history is a list of entries in the order in which they happened. An app's value is its tag,
which changes with its command, and its count. A job's is its tag and how many runs it has had.
Only apps' names start with a slash. There is one client, and it reads before each change.

    asked     name, value (None removes it), impatient (unreachable tasks are given up)
    answered  outcome: ok, or unknown for a 503 or no reply
    read      framework, values
    started   task, name, tag, framework       these three as the agents saw them
    ended     task, how: killed (by the scheduler's order), finished, died or drained
    lost      tasks                            their agent was declared unreachable
    settled   tasks, deployments, successes    the scheduler's view, after a time with no faults

An operator's runs have these too, and the true time `at` in every entry.

    killing   task, cause                      the scheduler's word, before it kills
    limited   is_shown                         a new quota, which the master may keep to itself
    upset     by: restart, drain or restore
    planned   period, due_in                   a schedule's next time, at rest
    backed_up, restored

An admin's own drains, and time limits, have these. `started` then has the `host` too.

    closed    host, within                     seconds until the deadline, or None
    opened    host
    timed     name, seconds

Where teams have limits, each task has one GPU.

    capped    limits                           by team, in place of the earlier ones

The members of gangs have entries of their own. Each hangs until all of its peers run.

    joined, left   task, run, peers, how       as `started` and `ended`
    gangs_at_rest  runs                        that the scheduler has yet to end

So has the time for which GPUs are held. Each of these has the true `time`.

    took_gpu  task, name
    gave_gpu  task, grace (seconds for which the master cannot know), is_told (its agent says when)
    accounts  charged                          the scheduler's GPU-seconds, by name

So have GPUs that are lent or taken back. A node has two, and `at` is in every entry.

    occupied, vacated   task, name, host, limit    as `started` and `ended`
    queued    name                             a run for a whole node, first on a full cluster
    idles     task, seconds                    after which it may be evicted, or None: it works
    reclaimed task, cause                      as `killing`
    rested                                     in place of `settled`

A tag that starts with "bad" is of a command that always fails after a few seconds.

Each start and each kill must be paid for by something that
happened before it: a higher count or a death pays for a start, and a lower count for a kill.
Only the causes that the scheduler gives are judged by time: each must be true, or soon come true.
"""

from collections import Counter, defaultdict

TIME_TO_COME_TRUE = 30  # seconds
MISCOUNT = 60  # seconds by which the account of one task may be off
TRIAL = 10  # before which nobody can tell a good task from a bad one
PAUSE_AFTER_VAIN_EVICTION = 900
LATE = 3  # by which a scheduler that restarts may miss a deadline


def violations(history):
    """Every broken promise, as lines that begin with its name."""
    judge = _Judge()
    for index, entry in enumerate(history):
        if entry["is"] == "asked":
            judge.ask(entry, history[index + 1 :])
        elif entry["is"] == "killing":
            judge.killing(entry, history[index + 1 :])
        elif entry["is"] != "answered":
            getattr(judge, entry["is"])(entry)
    if not history or history[-1]["is"] not in ("settled", "rested"):
        judge.found.append("unsettled: the run did not come to rest")
    return judge.found


class _Judge:
    def __init__(self):
        self.found = []
        self.framework = None
        self.values = {}
        self.impatient = set()
        self.alive = {}  # task: (name, tag)
        self.ever, self.ever_lost = set(), set()
        self.starts, self.kills = Counter(), Counter()  # paid for, by (name, tag)
        self.has_lost_an_agent = False  # and perhaps a launch with it
        self.finished = defaultdict(set)  # tasks, by job
        self.explained, self.strays = set(), set()  # tasks
        self.has_hidden_quota, self.vain_at = False, None
        self.team_limits = {}
        self.took, self.gave = {}, {}  # entries, by task
        self.started_at, self.lasted = {}, set()  # by task; each (name, tag) that has
        self.hosts, self.deadlines, self.limits = {}, {}, {}  # by task; by host; by job
        self.stood_in_for = set()  # lost tasks
        self.members = {}  # of gangs, and alive: their entries, by task
        self.occupants, self.idle_at = {}, {}  # by task: entries; when it may be evicted
        self.large, self.large_due = None, None  # the name that is queued, and when it must start

    def ask(self, entry, later):
        name, value = entry["name"], entry["value"]
        outcome = next((each["outcome"] for each in later if each["is"] == "answered"), "unknown")
        seen = next((each["values"] for each in later if each["is"] == "read"), {})
        if outcome == "unknown" and seen.get(name) != value:
            return  # then the next read must show the old value
        before = self.values.pop(name, None)
        if value:
            self.values[name] = tag, count = value
            more = count - (before[1] if before and before[0] == tag else 0)
            (self.starts if more > 0 else self.kills)[name, tag] += abs(more)
            if entry["impatient"]:
                self.impatient.add((name, tag))

    def read(self, entry):
        self._same_framework(entry)
        for name in sorted({*self.values, *entry["values"]}):
            promised, seen = self.values.get(name), entry["values"].get(name)
            if (promised and list(promised)) != seen:
                self.found.append(f"change lost: {name} should be {promised}, and is {seen}")

    def started(self, entry):
        self._same_framework(entry)
        task, kind = entry["task"], (entry["name"], entry["tag"])
        if (
            task not in self.ever
            and self.starts[kind] < 1
            and (lost := self._lost_and_outdated(kind))
        ):
            self.stood_in_for.add(lost)
        elif task in self.ever or self.starts[kind] < 1:
            self.found.append(f"doubled: nothing called for {task}")
        self.starts[kind] = max(self.starts[kind] - 1, 0)
        if entry.get("host") in self.deadlines:
            self.found.append(f"not drained: {task} started on {entry['host']}")
        self.hosts[task] = entry.get("host")
        self.ever.add(task)
        self.started_at[task] = entry.get("at")
        self.alive[task] = kind
        if (limit := self.team_limits.get(team := _team_of(entry["name"]))) is not None:
            # Nobody can tell whether those on an unreachable agent still run.
            own = {t for t, (name, _) in self.alive.items() if _team_of(name) == team}
            if len(own - self.ever_lost) > limit:
                self.found.append(f"limit passed: {task} took {team} above {limit} GPUs")

    def _lost_and_outdated(self, kind):
        """An update gives up such a task, and its version serves on until the new one does."""
        name, tag = kind
        is_outdated = _is_app(name) and self.values.get(name, [tag])[0] != tag
        lost = (t for t in sorted(self.ever_lost - self.stood_in_for) if self.alive.get(t) == kind)
        return is_outdated and next(lost, None)

    def capped(self, entry):
        self.team_limits = entry["limits"]

    def ended(self, entry):
        task = entry["task"]
        if "at" in entry and self._has_lasted(self.alive[task], entry):
            self.lasted.add(self.alive[task])
        name, tag = kind = self.alive.pop(task)
        if not _is_app(name) and entry.get("at", 0) > min(self._ends_of(task, name)) + LATE:
            self.found.append(f"overran: {task} ran past its limit, or a drain's deadline")
        if entry["how"] == "killed" and "at" in entry and task not in self.explained:
            self.found.append(f"unexplained: no cause was given for the end of {task}")
        if task in self.strays:
            return
        if entry["how"] == "killed" and self.values.get(name, [None])[0] == tag:
            if self.kills[kind] < 1:
                self.found.append(f"killed: nothing called for the end of {task}")
            self.kills[kind] = max(self.kills[kind] - 1, 0)
        elif _is_app(name) or entry["how"] == "drained":
            self.starts[kind] += 1
        elif entry["how"] == "finished":
            self.finished[name].add(task)

    def killing(self, entry, later):
        task, cause = entry["task"], entry["cause"]
        self.explained.add(task)
        if task not in self.alive:
            return None
        name, tag = kind = self.alive[task]
        wanted, count = self.values.get(name, (None, 0))
        left = [k[1] for t, k in self.alive.items() if k[0] == name and t not in self.explained]
        if cause.startswith("It is evicted for "):
            self.kills[kind] += 1
            self.starts[kind] += 1
            return self._eviction(entry, cause.split()[-1], later)
        if cause.startswith("Another version"):
            # Any task may stand in for one of a version that has never lasted.
            worthy = [each for each in left if not each.startswith("bad")]
            is_true = (
                wanted != tag and len(worthy if self._has_lasted(kind, entry) else left) >= count
            )
        elif cause.endswith("is being drained"):
            is_healthy = name == "/lent" or len(left) >= count  # its minimum health is 0
            is_true = is_healthy and self.hosts[task] in self.deadlines
        elif cause.startswith(("It has run for", "The drain of")):
            is_drain = cause.startswith("The drain")
            is_true = entry["at"] >= self._ends_of(task, name)[is_drain] - 0.01
            self.kills[kind] += 1
            self.starts[kind] += is_drain
        elif cause.startswith("Its app has more tasks"):
            is_true = left.count(tag) >= count
        else:
            is_true = cause.startswith("It is not in the state") and task in self.strays
        if not is_true:
            self.found.append(f"false cause: {task} was killed, as '{cause}'")
        return None

    def _ends_of(self, task, name):
        """By its time limit, and by its host's drain."""
        limit = (self.started_at[task] or 0) + self.limits.get(name, float("inf"))
        return limit, self.deadlines.get(self.hosts[task], float("inf"))

    def timed(self, entry):
        self.limits[entry["name"]] = entry["seconds"]

    def closed(self, entry):
        within = float("inf") if entry["within"] is None else entry["within"]
        self.deadlines[entry["host"]] = entry["at"] + within
        for task, kind in self.alive.items():
            if self.hosts[task] == entry["host"] and _is_app(kind[0]):
                self.starts[kind] += 1
                self.kills[kind] += 1

    def opened(self, entry):
        del self.deadlines[entry["host"]]

    def _has_lasted(self, kind, entry):
        starts = (self.started_at[task] for task, each in self.alive.items() if each == kind)
        return kind in self.lasted or any(entry["at"] >= at + TRIAL for at in starts)

    def _eviction(self, entry, name, later):
        """It must help, unless things change. A quota that is kept secret may fool it once."""
        for each in later:
            if each["at"] > entry["at"] + TIME_TO_COME_TRUE:
                break
            if each["is"] in ("limited", "upset") or each.get("name") == name:
                return
        since = PAUSE_AFTER_VAIN_EVICTION if self.vain_at is None else entry["at"] - self.vain_at
        if not self.has_hidden_quota or TIME_TO_COME_TRUE < since < PAUSE_AFTER_VAIN_EVICTION:
            self.found.append(f"in vain: {entry['task']} was evicted, and {name} did not start")
        self.vain_at = entry["at"]

    def joined(self, entry):
        for task, other in self.members.items():
            is_of_the_run = other["run"] == entry["run"] and task not in self.ever_lost
            if is_of_the_run and task not in entry["peers"]:
                self.found.append(f"doubled: {entry['task']} started beside {task}")
        self.members[entry["task"]] = entry

    def left(self, entry):
        del self.members[entry["task"]]

    def gangs_at_rest(self, entry):
        if self.members:
            self.found.append(f"part of a gang: {sorted(self.members)} are left running")
        elif entry["runs"]:
            self.found.append(f"never ran: the gangs {entry['runs']}")

    def queued(self, entry):
        self.large, self.large_due = entry["name"], None

    def occupied(self, entry):
        self.occupants[entry["task"]] = entry
        if entry["name"] == self.large:
            self.rested(entry)
            self.large = self.large_due = None

    def vacated(self, entry):
        """The first node where a GPU comes free is the large run's, once its limits have passed."""
        host = self.occupants.pop(entry["task"])["host"]
        if self.large and self.large_due is None and entry["task"] not in self.explained:
            left = (each for each in self.occupants.values() if each["host"] == host)
            ends = (each["at"] + (each["limit"] or float("inf")) for each in left)
            self.large_due = max(ends, default=entry["at"])

    def rested(self, entry):
        if self.large_due is not None and (late := entry["at"] - self.large_due) > LATE:
            self.found.append(
                f"delayed: {self.large} was still waiting {late:.0f} s after its time"
            )

    def idles(self, entry):
        self.idle_at[entry["task"]] = entry["at"] + (entry["seconds"] or float("inf"))

    def reclaimed(self, entry):
        self.explained.add(entry["task"])  # its GPU goes to its evictor
        has_idled = entry["at"] >= self.idle_at.get(entry["task"], float("inf"))
        if not (has_idled and entry["cause"].startswith("Its GPUs have idled")):
            self.found.append(f"false cause: {entry['task']} was killed, as '{entry['cause']}'")

    def took_gpu(self, entry):
        self.took[entry["task"]] = entry

    def gave_gpu(self, entry):
        self.gave[entry["task"]] = entry

    def accounts(self, entry):
        least, most = Counter(), Counter()
        for task, took in self.took.items():
            gave = self.gave.get(task, {"time": entry["time"], "grace": 0, "is_told": True})
            held = gave["time"] - took["time"]
            most[took["name"]] += held + gave["grace"] + MISCOUNT
            least[took["name"]] += max(held - MISCOUNT, 0) * gave["is_told"]
        for name in sorted({*most, *entry["charged"]}):
            if (charged := entry["charged"].get(name, 0)) > most[name]:
                self.found.append(f"counted twice: {name} has {charged:.0f} s of {most[name]:.0f}")
            elif charged < least[name]:
                self.found.append(f"not counted: {name} has {charged:.0f} s of {least[name]:.0f}")

    def limited(self, entry):
        self.has_hidden_quota, self.vain_at = not entry["is_shown"], None

    def upset(self, entry):
        self.vain_at = self.vain_at if entry["by"] == "drain" else None
        self.large = self.large_due = None  # a restart forgets which nodes are held

    def planned(self, entry):
        if entry["due_in"] > entry["period"]:
            self.found.append(f"stalled: a schedule is next due in {entry['due_in']:.0f} s")

    def backed_up(self, _):
        finished = {task for tasks in self.finished.values() for task in tasks}
        self.backup = dict(self.values), set(self.alive), finished

    def restored(self, _):
        """Apps go back, and are made whole. No run starts again, but how one ended may be lost."""
        self.values, known, finished = self.backup
        self.strays |= self.ever - known - finished
        self.ever_lost |= known
        for tasks in self.finished.values():
            tasks -= self.strays
        self.starts = Counter(
            {(n, tag): count for n, (tag, count) in self.values.items() if _is_app(n)}
        )
        self.kills += Counter(self.alive[task] for task in known & self.alive.keys())

    def lost(self, entry):
        self.has_lost_an_agent = True
        self.ever_lost.update(entry["tasks"])
        for kind in map(self.alive.get, entry["tasks"]):
            if kind in self.impatient:
                self.starts[kind] += _is_app(kind[0])  # a job's run is never repeated
                self.kills[kind] += 1

    def settled(self, entry):
        wanted = {(name, tag): n for name, (tag, n) in self.values.items() if _is_app(name) and n}
        if (running := dict(Counter(self.alive.values()))) != wanted:
            self.found.append(f"diverged: {wanted} should run, and {running} do")
        if strays := sorted(set(entry["tasks"]) ^ set(self.alive)):
            self.found.append(f"diverged: the scheduler is wrong about {strays}")
        if entry["deployments"]:
            self.found.append(f"diverged: {entry['deployments']} deployments never end")
        for job, successes in entry["successes"].items():
            finished = self.finished[job]
            if not len(finished - self.ever_lost) <= successes <= len(finished):
                self.found.append(f"miscounted: {len(finished)} of {job} finished, not {successes}")
        for (name, _), unspent in self.starts.items():
            if unspent and not _is_app(name) and not self.has_lost_an_agent:
                self.found.append(f"never ran: {unspent} of the runs of {name}")
        self.starts.clear()
        self.kills.clear()

    def _same_framework(self, entry):
        self.framework = self.framework or entry["framework"]
        if entry["framework"] != self.framework:
            self.found.append(f"new id: {self.framework} became {entry['framework']}")


def _team_of(name):
    parts = name[1:].split("/") if _is_app(name) else name.split(".")
    return parts[0] if len(parts) > 1 else "default"


def _is_app(name):
    return name.startswith("/")
