"""Langfuse's read API on loopback. Replies are checked against the langfuse SDK's models.

The SDK no longer has models for the old API's traces and observations; the public data stands in for them.
"""

import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta

from langfuse.api import GetScoresV3Response, ObservationsV2Response
from langfuse.api import Score as OldScore
from langfuse.api.core.pydantic_utilities import parse_obj_as

from support.loopback import LoopbackService, Reply

START = datetime(2026, 3, 1, tzinfo=UTC)
PUBLIC_KEY, SECRET_KEY = "pk-lf-synthetic-public", "sk-lf-synthetic-secret"
BASIC = b64encode(f"{PUBLIC_KEY}:{SECRET_KEY}".encode()).decode()
_GROUPS = {
    "core": ("id", "traceId", "startTime", "endTime", "projectId", "parentObservationId", "type"),
    "basic": ("name", "level", "version", "environment", "userId", "sessionId", "isRootObservation"),
    "time": ("createdAt", "updatedAt"),
    "io": ("input", "output"),
    "model": ("model",),
    "usage": ("usageDetails", "costDetails", "totalCost"),
    "trace_context": ("tags", "release", "traceName"),
}
_SCORE_CORE = ("id", "projectId", "name", "value", "dataType", "source", "timestamp", "environment")
_CONDITIONS = {
    ("string", "="): lambda value, wanted: value == wanted,
    ("stringOptions", "any of"): lambda value, wanted: value in wanted,
    ("arrayOptions", "all of"): lambda value, wanted: set(wanted) <= set(value or ()),
}


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def raw(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


class LangfuseServer(LoopbackService):
    """`old` makes it a self-hosted v3. `empty_pages` puts an empty page, with a cursor, before each real one."""

    def __init__(self, old=False, page_size=1000, empty_pages=False, max_bytes=5_000_000):
        super().__init__()
        self.old, self.page_size, self.empty_pages, self.max_bytes = old, page_size, empty_pages, max_bytes
        self.observations, self.scores = [], []

    def observe(self, trace, id, start=0, seconds=1, parent=None, type="SPAN", **more):
        """An observation that starts so many seconds after START."""
        row = {"id": id, "traceId": trace, "projectId": "p1", "parentObservationId": parent, "type": type, "name": id}
        row |= {"startTime": at(start), "endTime": at(start + seconds), "isRootObservation": parent is None}
        self.observations.append(row | {"environment": "default", "updatedAt": at(start + seconds)} | more)

    def add_trace(self, trace, start=0, input="Where is my order?", output="On its way.", **facts):
        """A root, under which a model asks for a tool and the tool runs."""
        facts = {"traceName": "support", "tags": [], "sessionId": f"session-{trace}"} | facts
        usage = {"usageDetails": {"input": 70, "input_cached_tokens": 30, "output": 20, "total": 120}}
        usage |= {"costDetails": {"total": 0.002}, "totalCost": 0.002, "model": "small-1"}
        self.observe(trace, "root", start, 4, input=input, output=output, **facts)
        turns = [{"role": "user", "content": "the whole prompt"}]
        self.observe(trace, "chat", start + 1, 1, "root", "GENERATION", input=turns, output="...", **usage, **facts)
        self.observe(trace, "find_order", start + 2, 1, "root", "TOOL", input={"order": "007"}, **facts)

    def score(self, trace, name, value, time=0, observation=None, source="API", comment=None):
        kind = {bool: "BOOLEAN", str: "CATEGORICAL"}.get(type(value), "NUMERIC")
        row = {"id": f"score-{len(self.scores)}", "projectId": "p1", "name": name, "value": value, "dataType": kind}
        row |= {"source": source, "comment": comment, "traceId": trace, "observationId": observation}
        self.scores.append(
            row | {"environment": "default", **dict.fromkeys(("timestamp", "createdAt", "updatedAt"), at(time))}
        )

    def query(self, **more):
        """The words of `evh capture` that lead to this server."""
        pairs = {"base_url": self.url} | more
        return [word for key, value in pairs.items() for word in ("--query", f"{key}={value}")]

    def old_scores(self):
        """Scores as the old API and the exports write them, with a number and a text."""
        return [
            row
            if row["dataType"] == "NUMERIC"
            else row | {"value": float(row["value"] is True), "stringValue": str(row["value"])}
            for row in self.scores
        ]

    def old_traces(self):
        """Traces as the old API gives them one by one."""
        traces = []
        for root in (row for row in self.observations if row["parentObservationId"] is None):
            rows = [self._old_observation(row) for row in self.observations if row["traceId"] == root["traceId"]]
            trace = {key: root.get(key) for key in ("input", "output", "sessionId", "userId", "environment", "tags")}
            trace |= {"id": root["traceId"], "name": root.get("traceName"), "timestamp": root["startTime"]}
            trace |= {"latency": (_time(root["endTime"]) - _time(root["startTime"])).total_seconds(), "public": False}
            trace |= {
                "totalCost": sum(row.get("totalCost", 0) for row in self.observations if row["traceId"] == trace["id"])
            }
            trace |= {"htmlPath": f"/project/p1/traces/{trace['id']}", "observations": rows}
            traces.append(trace | {"scores": [row for row in self.old_scores() if row["traceId"] == trace["id"]]})
        return sorted(traces, key=lambda trace: trace["timestamp"])

    def answer(self, request):
        if request.headers.get("authorization") != f"Basic {BASIC}":
            return Reply({"message": "Invalid credentials. Confirm that you've configured the correct host."}, 401)
        path = request.path.removeprefix("/api/public/")
        routes = {"v2/observations": self._v2_observations, "v3/scores": self._v3_scores}
        if self.old:
            routes = {"traces": self._traces, "observations": self._observations, "v2/scores": self._v2_scores}
            if path.startswith("traces/"):
                return Reply(next(trace for trace in self.old_traces() if path == f"traces/{trace['id']}"))
        if path not in routes:
            return super().answer(request)
        if int(request.get("limit", 50)) > (1000 if path == "v2/observations" else 100):
            return Reply({"message": "Invalid request data"}, 400)
        body = json.dumps(routes[path](request)).encode()
        return Reply(body) if len(body) <= self.max_bytes else Reply({"message": "Response too large"}, 422)

    def _v2_observations(self, request):
        conditions = json.loads(request.get("filter", "[]"))
        rows = [
            row
            for row in _between(self.observations, request, "startTime", "StartTime")
            if row["environment"] in request.query.get("environment", [row["environment"]])
            and all(
                _CONDITIONS[each["type"], each["operator"]](row.get(each["column"]), each["value"])
                for each in conditions
            )
        ]
        page = self._by_cursor(request, sorted(rows, key=lambda row: row["startTime"], reverse=True))
        keys = [key for group in ["core", *request.get("fields", "basic").split(",")] for key in _GROUPS.get(group, ())]
        page["data"] = [
            {key: raw(row.get(key)) if key in _GROUPS["io"] else row.get(key) for key in keys} for row in page["data"]
        ]
        parse_obj_as(ObservationsV2Response, page)
        return page

    def _v3_scores(self, request):
        groups, wanted, rows = request.get("fields", "").split(","), request.get("traceId").split(","), []
        for score in (each for each in self.scores if each["traceId"] in wanted):
            row = {key: score[key] for key in (*_SCORE_CORE, "createdAt", "updatedAt")}
            if "details" in groups:
                row["comment"] = score["comment"]
            if "subject" in groups and score["observationId"]:
                row["subject"] = {"kind": "observation", "id": score["observationId"], "traceId": score["traceId"]}
            elif "subject" in groups:
                row["subject"] = {"kind": "trace", "id": score["traceId"]}
            rows.append(row)
        page = self._by_cursor(request, rows)
        page["meta"]["limit"] = int(request.get("limit", 50))
        parse_obj_as(GetScoresV3Response, page)
        return page

    def _by_cursor(self, request, rows):
        position, _, waited = request.get("cursor", "0").partition("~")
        start = int(position)
        if self.empty_pages and not waited:
            return {"data": [], "meta": {"cursor": f"{start}~on"}}
        end = start + min(int(request.get("limit", 50)), self.page_size)
        return {"data": rows[start:end], "meta": {"cursor": str(end)} if end < len(rows) else {}}

    def _traces(self, request):
        rows = [
            trace | {key: [row["id"] for row in trace[key]] for key in ("observations", "scores")}
            for trace in _between(self.old_traces(), request, "timestamp", "Timestamp")
            if request.get("name", trace["name"]) == trace["name"]
            and trace["environment"] in request.query.get("environment", [trace["environment"]])
            and set(request.query.get("tags", ())) <= set(trace["tags"] or ())
        ]
        return self._by_number(request, rows if request.get("orderBy") == "timestamp.asc" else rows[::-1])

    def _observations(self, request):
        rows = _between(self.observations, request, "startTime", "StartTime")
        return self._by_number(request, [self._old_observation(row) for row in rows])

    def _v2_scores(self, request):
        rows = [row for row in self.old_scores() if row["id"] in request.get("scoreIds").split(",")]
        for row in rows:
            parse_obj_as(OldScore, row)
        return self._by_number(request, rows)

    def _old_observation(self, row):
        newer = (*_GROUPS["trace_context"], "isRootObservation", "sessionId", "userId", "totalCost", "projectId")
        return {key: value for key, value in row.items() if key not in newer}

    def _by_number(self, request, rows):
        page, limit = int(request.get("page", 1)), min(int(request.get("limit", 50)), self.page_size)
        meta = {"page": page, "limit": limit, "totalItems": len(rows), "totalPages": -(-len(rows) // limit)}
        return {"data": rows[(page - 1) * limit : page * limit], "meta": meta}


def _time(text):
    time = datetime.fromisoformat(text)
    assert time.tzinfo, "Langfuse takes no time without a zone"
    return time


def _between(rows, request, key, bound):
    """Both bounds must be sent, since Langfuse may otherwise set its own."""
    since, until = _time(request.get(f"from{bound}")), _time(request.get(f"to{bound}"))
    return [row for row in rows if since <= _time(row[key]) < until]
