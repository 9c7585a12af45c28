"""A repository's issues, each with how it was closed."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, Literal, TypeVar

import httpx2
import msgspec

from evh.importers.http import Rejected, Service, asked_wait, base_url, secret
from evh.importers.query import Query, parse_query
from evh.importers.record import Record
from evh.importers.sample import Sample
from evh.project.errors import Refused
from evh.project.retry_after import seconds_until
from evh.tables.times import EPOCH, format_time

T = TypeVar("T")

COMMENT_SECONDS = 120
_COMMENT_RULE = (
    "GitHub does not say which comment explains a close or a reopen, so evh takes the nearest one that the same "
    f"person wrote within {COMMENT_SECONDS} seconds of it."
)
_DELETED_USER = "ghost"
_HINTS = {
    401: "Set GITHUB_TOKEN to a token that has not expired.",
    403: "The token in GITHUB_TOKEN needs permission to read the repository's issues.",
    404: "Check the repository's name. A private one needs GITHUB_TOKEN.",
    410: "The repository has issues switched off.",
    429: "A token in GITHUB_TOKEN raises the limit, and a shorter window or --sample-rate asks for less.",
}


class IssueQuery(Query, frozen=True, kw_only=True):
    """The query of the importer `github`."""

    repo: str
    state: Literal["open", "closed", "all"] = "all"
    labels: list[str] = []  # noqa: RUF012
    api_url: str | None = None


class _User(msgspec.Struct):
    login: str


class _Named(msgspec.Struct):
    name: str | None = None


class _Issue(msgspec.Struct):
    number: int
    title: str
    state: str
    html_url: str
    created_at: datetime
    updated_at: datetime
    closed_at: datetime | None = None
    body: str | None = None
    user: _User | None = None
    closed_by: _User | None = None
    labels: list[str | _Named] = []
    type: _Named | None = None
    state_reason: str | None = None
    comments: int = 0
    pull_request: Any = None


class _Event(msgspec.Struct):
    event: str = ""
    created_at: datetime = EPOCH  # commits and reviews have none
    actor: _User | None = None
    user: _User | None = None
    body: str | None = None
    state_reason: str | None = None
    commit_id: str | None = None

    @property
    def login(self) -> str | None:
        return _login(self.actor or self.user)


class GitHubIssues:
    """The importer `github`: a record for each issue, without pull requests.

    The id is the issue's number, and the body is its title, a blank line and its text. The fields are `number`,
    `title`, `author`, `comments` (a count) and any `type`. The outcome has `state`, `state_reason` and `reopened`;
    `closed_at`, `closed_by` and `close_comment` for the last close; and `events`, which lists every close and reopen.

    Listing takes a request for every 100 issues, and each kept issue's history takes another.

    Args:
        sample: Which issues to keep. Only their histories are fetched. By default, all.
    """

    def __init__(self, sample: Sample | None = None) -> None:
        self.sample = sample
        self.counts: dict[str, int] = Counter()
        self.details: dict[str, str] = {}

    def records(self, query: Mapping[str, Any]) -> Iterator[Record]:
        """Read the issues that were opened in the query's window.

        Args:
            query: `repo` is OWNER/NAME. `state` and `labels` choose issues, and `api_url` is the server.

        Returns:
            The records, oldest first, each with how it was closed as its outcome.

        Raises:
            Refused: The query is wrong, or GitHub cannot be read.
        """
        issue_query = parse_query(query, IssueQuery)
        repo = _repository(issue_query.repo)
        self.counts = Counter(read=0)
        with _connect(issue_query.api_url) as github:
            self.details = {"api_url": github.url, "comments": _COMMENT_RULE}
            for issue, timeline_url in _issues(github, repo, issue_query):
                self.counts["read"] += 1
                if self.sample and not self.sample.keeps(str(issue.number)):
                    continue
                timeline = _timeline(github, issue, timeline_url)
                if timeline is None:
                    self.counts["deleted_meanwhile"] += 1
                else:
                    yield _record(issue, timeline)


def _repository(text: str) -> str:
    found = re.fullmatch(r"(?:https://github\.com/)?([\w-]+/(?!\.\.?/?$)[\w.-]+?)(?:\.git)?/?", text.strip(), re.ASCII)
    if not found:
        raise Refused("The query's repo is not a repository's name.", "Write it as: --query repo=OWNER/NAME")
    return found[1]


def _connect(api_url: str | None) -> Service:
    token = secret("GITHUB_TOKEN", "GH_TOKEN")
    return Service(
        "GitHub",
        base_url("api_url", api_url, ["GITHUB_API_URL"], "https://api.github.com"),
        authorization=token and f"Bearer {token}",
        secrets=[token] if token else [],
        hints=_HINTS,
        headers={"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
        rate_limit=_rate_limit,
    )


def _rate_limit(reply: httpx2.Response, tries: int) -> float | None:
    if reply.status_code not in (403, 429) or "retry-after" in reply.headers:
        return asked_wait(reply, tries)
    reset = reply.headers.get("x-ratelimit-reset", "")
    if reply.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return seconds_until(int(reset), reply.headers) + 1
    return 60.0 * 2**tries if reply.status_code == 429 or "rate limit" in reply.text.lower() else None


def _pages(
    github: Service, url: str, shape: type[list[T]], params: dict[str, Any]
) -> Iterator[tuple[list[T], httpx2.URL]]:
    """Follows the `next` links, since page numbers fail in large repositories."""
    page, reply = github.get(url, shape, params | {"per_page": 100})
    first_url = reply.url
    yield page, first_url
    followed = set()
    while link := reply.links.get("next", {}).get("url"):
        if link in followed:
            raise Refused(f"The pages of {first_url.path} lead in a circle.", "Is a cache in front of the server?")
        followed.add(link)
        page, reply = github.get(link, shape)
        yield page, first_url


def _issues(github: Service, repo: str, issue_query: IssueQuery) -> Iterator[tuple[_Issue, str]]:
    window, seen = issue_query.window, set()
    params = {
        "state": issue_query.state,
        "labels": ",".join(issue_query.labels) or None,
        "sort": "created",
        "direction": "asc",
    }
    if window.since and window.since > EPOCH:
        # GitHub's `since` means "updated after", so it only spares us some of the older issues.
        params["since"] = format_time(window.since.replace(microsecond=0) - timedelta(seconds=1))
    for page, listing in _pages(github, f"repos/{repo}/issues", list[_Issue], params):
        for issue in page:
            if issue.pull_request is None and window.contains(issue.created_at) and issue.number not in seen:
                seen.add(issue.number)
                # From the listing's last address, so that a renamed repository redirects only once.
                yield issue, f"{listing.copy_with(query=None)}/{issue.number}/timeline"
        if page and window.until and page[-1].created_at >= window.until:
            return


def _timeline(github: Service, issue: _Issue, url: str) -> list[_Event] | None:
    """Closes, reopens and comments in order, or None if the issue has gone since it was listed."""
    if issue.state == "open" and issue.state_reason is None and issue.updated_at == issue.created_at:
        return []
    try:
        events = [event for page, _ in _pages(github, url, list[_Event], {}) for event in page]
    except Rejected as error:
        if error.status in (404, 410):
            return None
        raise
    wanted = [event for event in events if event.event in ("closed", "reopened", "commented")]
    return sorted(wanted, key=lambda event: event.created_at)


def _record(issue: _Issue, timeline: list[_Event]) -> Record:
    comments = _comments_by_event(timeline)
    events = [
        {
            "event": event.event,
            "actor": event.login,
            "created_at": format_time(event.created_at),
            "state_reason": event.state_reason,
            "commit_id": event.commit_id,
            "comment": comments.get(at),
            "comment_inferred": at in comments,
        }
        for at, event in enumerate(timeline)
        if event.event != "commented"
    ]
    closed = issue.state == "closed"
    close = events[-1] if closed and events and events[-1]["event"] == "closed" else {}
    fields = {"number": issue.number, "title": issue.title, "author": _login(issue.user), "comments": issue.comments}
    label_names = [label if isinstance(label, str) else label.name for label in issue.labels]
    return Record(
        id=str(issue.number),
        body=f"{issue.title}\n\n{issue.body}" if issue.body else issue.title,
        fields=fields | ({"type": issue.type.name} if issue.type else {}),
        created_at=format_time(issue.created_at),
        source=issue.html_url,
        labels=list(filter(None, label_names)),
        outcome={
            "state": issue.state,
            "state_reason": issue.state_reason,
            "closed_at": format_time(issue.closed_at) if closed and issue.closed_at else None,
            "closed_by": (close.get("actor") or _login(issue.closed_by)) if closed else None,
            "close_comment": close.get("comment"),
            "reopened": issue.state_reason == "reopened" or any(event["event"] == "reopened" for event in events),
            "events": events,
        },
    )


def _comments_by_event(timeline: list[_Event]) -> dict[int, str | None]:
    """GitHub does not link them. An event gets its actor's nearest comment, from no further than the next events."""
    changes = [place for place, event in enumerate(timeline) if event.event != "commented"]
    edges = [-1, *changes, len(timeline)]
    candidates = []
    for previous, change, following in zip(edges, changes, edges[2:], strict=False):
        event = timeline[change]
        if event.login in (None, _DELETED_USER):
            continue
        for comment in range(previous + 1, following):
            seconds = abs((timeline[comment].created_at - event.created_at).total_seconds())
            if comment != change and timeline[comment].login == event.login and seconds <= COMMENT_SECONDS:
                is_later = comment > change
                candidates.append((seconds, is_later, change, comment))
    chosen: dict[int, int] = {}
    for _, _, change, comment in sorted(candidates):
        if comment not in chosen.values():
            chosen.setdefault(change, comment)
    return {change: timeline[comment].body for change, comment in chosen.items()}


def _login(user: _User | None) -> str | None:
    return user.login if user else None
