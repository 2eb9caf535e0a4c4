"""The changes that a fault run asks for, in Marathon's and Metronome's JSON."""

APPS = ("/web", "/shop/cart", "/shop/stock")
JOB = "nightly"
PATIENT = ("disabled", {"inactiveAfterSeconds": 10**6, "expungeAfterSeconds": 10**7})
IMPATIENT = tuple({"inactiveAfterSeconds": n, "expungeAfterSeconds": 9 * n} for n in (0, 30))


class Client:
    """Chooses each change by what was last read, and records it."""

    def __init__(self, random, record, strategies, most):
        self._random, self._record = random, record
        self._strategies, self._most = strategies, most
        self._tags = {}  # the unreachableStrategy of each

    def choose(self, values, may_run=True):
        """The name, and its next value: a new app, a new count, a new tag, none, or another run."""
        random = self._random
        name = random.choice((*APPS, JOB) if may_run else APPS)
        tag, count = values.get(name, (None, 0))
        if name == JOB:
            value = ["job", count + 1 if tag else 0]
        elif tag and random.random() < 0.15:
            value = None
        else:
            if not tag or random.random() < 0.3:
                tag = f"tag-{len(self._tags)}"
                self._tags[tag] = random.choice(self._strategies)
            value = [tag, random.randint(0, self._most)]
        impatient = name == JOB or self._tags.get(tag) in IMPATIENT
        self._record("asked", name=name, value=value, impatient=impatient)
        return name, value

    def app(self, name, value, **fields):
        tag, count = value
        strategy = self._tags[tag]
        return {"id": name, "instances": count, "unreachableStrategy": strategy, **fields}
