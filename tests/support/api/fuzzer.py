"""Requests made up from nothing but the API's OpenAPI description, and some sound examples."""

import re
from urllib.parse import quote

NAMES = ["a", "b", "g", "g/a", "g/h/b", "/", "j", "k", "s", "stdout", "http", "*", "1"]
TEXTS = [
    *("", " ", ".", "..", "../..", "//", "\n", "\0", "\ud800", "é😀", "\u2028", "²", "-1", "1e999"),
    *("'; rm -r x; '", "{id}", "%s%n", "<script>", "(a*)*b", "\\", "nan", "9" * 5000, "x" * 70_000),
    *("g/" * 89 + "a", "g/" * 2000, "a" * 179, "a." * 79 + "a", "a." * 89 + "a", "true", "false"),
    *("* * * * *", "0 0 29 2 *", "0 0 L * *", "UTC", "Pacific/Kiritimati", "posix/../UTC"),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59.999Z", "hostname", "GROUP_BY", "LIKE"),
]
KEYS = ["PRIORITY", "PREEMPTIBLE", "POOL", "GPU_MODEL", "GPU_MEMORY_MIB", "VIP_0", "PORT0", "env"]
STRAYS = [None, True, 0, -1, 0.5, 2**31, 2**63, 10**400, 1e308, 5e-324, "x", [], {}, [[]], [None]]
QUERIES = ["true", "False", "0", "-1", "9" * 18, "9" * 30, "(", "a==b", "running", "\0", "é"]
EMBEDS = [
    *("tasks", "failures", "taskStats", "readiness", "video", "details", "runs", "ended"),
    *("refusals", "lastUnusedOffers", "activeRuns", "history", "schedules", "groups", "arrays"),
]


class Fuzzer:
    def __init__(self, description, random, examples, fixed):
        """`examples` are by the name of their schema. A key in `fixed` only ever has that value."""
        self._schemas = description["components"]["schemas"]
        self._random, self._examples, self._fixed = random, examples, fixed

    def path(self, template, known):
        """`known` has some values that exist for each placeholder."""

        def fill(found):
            is_known = known.get(found[1]) and self._chance(0.75)
            choices = known[found[1]] if is_known else NAMES if self._chance(0.7) else TEXTS
            return quote(self._random.choice(choices)[:4000], errors="surrogatepass")

        return re.sub(r"\{(\w+)\}", fill, template)

    def query(self, operation, known):
        query = {}
        for each in (each for each in operation["parameters"] if each["in"] == "query"):
            kind = each["schema"]["type"]
            if self._chance(0.04):
                query[each["name"]] = self._random.choice(QUERIES)
            elif kind == "array":
                query[each["name"]] = self._random.sample(EMBEDS, self._random.randrange(9))
            elif kind == "boolean":
                query[each["name"]] = self._chance(0.9 if each["name"] == "force" else 0.3)
            elif self._chance(0.5):
                choices = [0, 1, -5, 10**17] if kind == "integer" else known["id"] + NAMES
                query[each["name"]] = self._random.choice(choices)
        return query

    def body(self, operation):
        """An example with a few changes, so that many get past validation and reach the core."""
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        example = self._random.choice(self._examples[schema["$ref"].rpartition("/")[2]])
        for _ in range(self._random.choice([0, 1, 1, 1, 2, 3])):
            example = self._changed(example, schema)
        return self._pinned(example)

    def _chance(self, share):
        return self._random.random() < share

    def _resolved(self, schema):
        """Of one type, and with no reference."""
        if "$ref" in schema:
            return self._resolved(self._schemas[schema["$ref"].rpartition("/")[2]])
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return self._resolved(self._random.choice(choices))
        kind = schema.get("type")
        return schema | {"type": kind[0] if isinstance(kind, list) else kind}

    def _changed(self, value, schema):
        """With one part, at any depth, made up anew."""
        schema = self._resolved(schema)
        if isinstance(value, list) and value and "items" in schema and self._chance(0.9):
            at = self._random.randrange(len(value))
            return [*value[:at], self._changed(value[at], schema["items"]), *value[at + 1 :]]
        if isinstance(value, dict) and (parts := schema.get("properties")):
            present = [name for name in parts if name in value]
            name = self._random.choice(present if present and self._chance(0.5) else list(parts))
            return value | {name: self._changed(value.get(name), parts[name])}
        return self._made_up(schema)

    def _made_up(self, schema, depth=0):
        schema, choice = self._resolved(schema), self._random.choice
        if self._chance(0.04) or depth > 5:
            return choice(STRAYS)
        if "enum" in schema:
            return choice(schema["enum"])
        match schema["type"]:
            case "boolean":
                return self._chance(0.5)
            case "integer" | "number":
                least, most = schema.get("minimum", 0), schema.get("maximum", 1e308)
                near = least + (1 if schema["type"] == "integer" else choice([5e-324, 0.0004, 0.5]))
                return choice([least, near, most, most, 2, most + 1])
            case "string":
                return choice(NAMES if self._chance(0.4) else TEXTS)
            case "array":
                return [
                    self._made_up(schema["items"], depth + 1) for _ in range(choice([0, 1, 1, 3]))
                ]
            case "object" if "properties" in schema:
                required = schema.get("required", ())
                return {
                    name: self._made_up(part, depth + 1)
                    for name, part in schema["properties"].items()
                    if name in required or self._chance(0.3)
                }
            case "object":
                part = schema.get("additionalProperties", {})
                return {choice(choice([KEYS, KEYS, TEXTS])): self._made_up(part, depth + 1)}
        return choice(STRAYS)

    def _pinned(self, value):
        if isinstance(value, dict):
            return {k: self._fixed.get(k) or self._pinned(v) for k, v in value.items()}
        return list(map(self._pinned, value)) if isinstance(value, list) else value
