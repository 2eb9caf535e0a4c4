"""The OpenAPI description, made from the table of routes and the definitions' JSON Schema."""

import inspect
import json
from collections.abc import Sequence
from http import HTTPStatus

from framework import definitions
from framework.api.listener import OPEN_PATH
from framework.api.openapi.reply_schemas import SCHEMAS, TEXT, many, record, reference
from framework.api.replies import Json
from framework.api.routing import PLACEHOLDER, WITH_SLASHES, Parameter, Route, Routes
from framework.definitions import runs
from framework.definitions.metronome.schedules import SCHEDULE
from framework.definitions.quotas import QUOTA

TYPES: dict[object, Json] = {
    bool: {"type": "boolean"},
    int: {"type": "integer", "format": "int64"},
    str: TEXT,
    Sequence[str]: many(TEXT),
}
SECURITY = {name: {"type": "http", "scheme": name} for name in ("basic", "bearer")}


def description(routes: Routes, version: str) -> Json:
    paths: dict[str, Json] = {}
    for route in sorted(routes.table, key=lambda route: route.path):
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "mesos-gpu-framework", "version": version},
        "paths": paths,
        "security": [{name: []} for name in SECURITY],
        "components": {"schemas": _schemas() | SCHEMAS, "securitySchemes": SECURITY},
    }


def _content(schema: str) -> Json:
    return {"application/json": {"schema": reference(schema)}}


def _operation(route: Route) -> Json:
    summary, _, more = (inspect.getdoc(route.handler) or "").partition("\n\n")
    usual: Json = {"description": HTTPStatus(route.status).phrase}
    if route.status != HTTPStatus.NO_CONTENT:
        usual["content"] = _content(route.reply) if route.reply else {route.media_type: {}}
    refused = {"description": "Refused, with the cause", "content": _content("error")}
    operation: Json = {
        "summary": summary,
        "parameters": [
            *map(_in_path, PLACEHOLDER.findall(route.path)),
            *map(_in_query, route.query),
        ],
        "x-callers": route.who,
        "responses": {str(route.status): usual, "default": refused},
    }
    if more:
        operation["description"] = more
    if route.path == OPEN_PATH:
        operation["security"] = []
    if route.body:
        operation["requestBody"] = {"required": not route.optional, "content": _content(route.body)}
    return operation


def _in_path(name: str) -> Json:
    note = {"description": "It may hold slashes."} if name in WITH_SLASHES else {}
    return {"name": name, "in": "path", "required": True, "schema": TEXT, **note}


def _in_query(parameter: Parameter) -> Json:
    default = {} if parameter.default in ("", ()) else {"default": parameter.default}
    return {"name": parameter.name, "in": "query", "schema": TYPES[parameter.kind] | default}


def _schemas() -> Json:
    text = json.dumps(definitions.json_schema()["$defs"])
    schemas: Json = json.loads(text.replace('"#/$defs/', '"#/components/schemas/'))

    def update_of(name: str, **more: Json) -> Json:
        return {"type": "object", "properties": schemas[name]["properties"] | more}

    return schemas | {
        "appUpdate": update_of("app", version=TEXT),
        "appUpdates": {"type": "array", "items": {**reference("appUpdate"), "required": ["id"]}},
        "groupUpdate": update_of("group", version=TEXT, scaleBy={"type": "number", "minimum": 0}),
        "runOptions": runs.RUN.schema(),
        "arrayOptions": runs.ARRAY.schema(),
        "retryOptions": runs.RETRY.schema(),
        "exec": runs.EXEC.schema(),
        "quotaUpdate": QUOTA.schema(),
        "schedule": SCHEDULE.schema(),
        "taskIds": record({"ids": many(TEXT)}),
    }
