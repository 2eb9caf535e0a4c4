"""A reader of /v2/events."""

import json

import requests


class Stream:
    def __init__(self, api, *kinds):
        self.reply = requests.get(
            f"{api.url}/v2/events", {"event_type": kinds}, stream=True, timeout=60
        )
        self._lines = self.reply.iter_lines(decode_unicode=True)

    def __iter__(self):
        for line in self._lines:
            if line.startswith("event: "):
                event = json.loads(next(self._lines).removeprefix("data: "))
                assert line == f"event: {event['eventType']}" and event["timestamp"].endswith("Z")
                yield event

    def up_to(self, kind):
        events = []
        for event in self:
            events.append(event)
            if event["eventType"] == kind:
                return events
        raise AssertionError(f"the stream ended after {events}")

    def await_changes(self, **wanted):
        """Until each topic has named its id. Returns all that was named."""
        heard = {}
        for event in self:
            for topic, ids in event["changed"].items():
                heard.setdefault(topic, set()).update(ids or [None])
            if all(id in heard.get(topic, ()) for topic, id in wanted.items()):
                return heard
        raise AssertionError(f"the stream ended after {heard}")
