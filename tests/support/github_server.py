"""GitHub's issue API on loopback. Every issue and event that it holds is checked against githubkit's models.

with GitHubServer() as github:
    github.add("Checkout fails", "It gives a 500.").close("maya", comment="Fixed in 1.2")
    github.add("Buy pills").close("maya", reason="not_planned")
    evh("capture", "--importer", "github", *github.query(), "--capture", "issues")
"""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from githubkit_schemas.latest import models

from support.loopback import LoopbackService, Reply

START = datetime(2026, 3, 1, tzinfo=UTC)
_USER_LINKS = (
    *("avatar", "html", "followers", "following", "gists", "starred"),
    *("subscriptions", "organizations", "repos", "events", "received_events"),
)


def stamp(time):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def checked(model, row):
    model.model_validate(row)
    return row


class Issue:
    """Each step happens `after` seconds after the one before, and returns the issue."""

    def __init__(self, server, number, title, body, created_at, author, labels, extra):
        self.server, self.number, self.now, self.timeline = server, number, created_at, []
        url = f"{server.url}/repositories/1/issues/{number}"
        self.row = {
            "id": 9000 + number,
            "node_id": f"I_{number}",
            "number": number,
            "title": title,
            "body": body,
            **{f"{name}_url": f"{url}/{name}" for name in ("repository", "labels", "comments", "events")},
            "url": url,
            "html_url": f"{server.url}/{server.repo}/issues/{number}",
            "user": server.user(author),
            "labels": [each if isinstance(each, dict) else {"name": each} for each in labels],
            "comments": 0,
            "state": "open",
            "state_reason": None,
            "closed_at": None,
            "closed_by": None,
            "milestone": None,
            "locked": False,
            "created_at": stamp(created_at),
            "updated_at": stamp(created_at),
        }
        self._update(**extra)

    def comment(self, by, text, after=3600):
        self.now += timedelta(seconds=after)
        row = self._event("commented", by) | {"user": self.server.user(by), "body": text, "author_association": "NONE"}
        row |= {"html_url": self.row["html_url"], "issue_url": self.row["url"], "updated_at": stamp(self.now)}
        self.timeline.append(checked(models.TimelineCommentEvent, row))
        return self._update(comments=self.row["comments"] + 1)

    def close(self, by="maya", reason="completed", comment=None, after=3600):
        self._change("closed", by, reason, comment, after)
        return self._update(
            state="closed", state_reason=reason, closed_at=stamp(self.now), closed_by=self.server.user(by)
        )

    def reopen(self, by="maya", comment=None, after=3600):
        self._change("reopened", by, "reopened", comment, after)
        return self._update(state="open", state_reason="reopened", closed_at=None)

    def _change(self, event, by, reason, comment, after):
        if comment is not None:  # "Close with comment" posts the comment first.
            self.comment(by, comment, after)
        self.now += timedelta(seconds=after if comment is None else 1)
        row = {"commit_id": None, "commit_url": None, "performed_via_github_app": None, "state_reason": reason}
        self.timeline.append(checked(models.StateChangeIssueEvent, self._event(event, by) | row))

    def _event(self, event, by):
        number = self.number * 1000 + len(self.timeline)
        row = {"id": number, "node_id": f"E_{number}", "url": f"{self.row['url']}/events/{number}", "event": event}
        return row | {"actor": self.server.user(by), "created_at": stamp(self.now)}

    def _update(self, **changes):
        self.row = checked(models.Issue, self.row | {"updated_at": stamp(self.now)} | changes)
        return self


class GitHubServer(LoopbackService):
    """With a `token`, it refuses requests that lack it. `page_size` caps its pages."""

    def __init__(self, repo="acme/shop", token=None, page_size=100):
        super().__init__()
        self.repo, self.token, self.page_size = repo, token, page_size
        self.issues: dict[int, Issue] = {}
        self.former_names: set[str] = set()

    def add(self, title, body=None, *, created_at=None, author="sam", labels=(), number=None, **extra):
        """A new open issue. Without a time, issue N is made N hours after START."""
        number = number or len(self.issues) + 1
        created_at = datetime.fromisoformat(created_at) if isinstance(created_at, str) else created_at
        time = created_at or START + timedelta(hours=number)
        self.issues[number] = Issue(self, number, title, body, time, author, labels, extra)
        return self.issues[number]

    def add_pull_request(self, title):
        return self.add(title, pull_request=dict.fromkeys(("url", "html_url", "diff_url", "patch_url"), self.url))

    def query(self, **more):
        """The words of `evh capture` that lead to this server."""
        pairs = {"repo": self.repo, "api_url": self.url} | more
        return [word for key, value in pairs.items() for word in ("--query", f"{key}={value}")]

    def user(self, login):
        url = f"{self.url}/users/{login}"
        row = {"login": login, "id": 1, "node_id": "U_1", "gravatar_id": "", "type": "User", "site_admin": False}
        return login and row | {"url": url} | {f"{name}_url": f"{url}/{name}" for name in _USER_LINKS}

    def answer(self, request):
        if self.token and request.headers.get("authorization") != f"Bearer {self.token}":
            return error(401, "Bad credentials")
        home, found, rest = request.path.partition("/issues")
        if home.removeprefix("/repos/") in self.former_names:
            target = f"{self.url}/repositories/1/issues{rest}?{urlencode(request.query, doseq=True)}"
            return error(301, "Moved Permanently", Location=target)
        if not found or home not in (f"/repos/{self.repo}", "/repositories/1"):
            return error(404, "Not Found")
        if "page" in request.query and "after" not in request.query:
            return error(422, "Pagination with the page parameter is not supported for large datasets")
        if not rest:
            return self._page(request, rest, self._listing(request))
        issue = self.issues.get(int(rest.split("/")[1]))
        return self._page(request, rest, issue.timeline) if issue else error(410, "This issue was deleted")

    def _listing(self, request):
        labels = set(request.get("labels").split(",")) if "labels" in request.query else set()
        rows = [
            row
            for row in (issue.row for issue in self.issues.values())
            if request.get("state", "open") in ("all", row["state"])
            and row["updated_at"] > request.get("since", "")
            and labels <= {each if isinstance(each, str) else each.get("name") for each in row["labels"]}
        ]
        key = f"{request.get('sort', 'created')}_at"
        return sorted(rows, key=lambda row: (row[key], row["number"]), reverse=request.get("direction") != "asc")

    def _page(self, request, rest, rows):
        start = int(request.get("after", 0))
        end = start + min(int(request.get("per_page", 30)), self.page_size)
        query = urlencode(request.query | {"after": end, "page": int(request.get("page", 1)) + 1}, doseq=True)
        link = {"Link": f'<{self.url}/repositories/1/issues{rest}?{query}>; rel="next"'} if end < len(rows) else {}
        return Reply(rows[start:end], headers=link)


def error(status, message, **headers):
    """An error as GitHub writes it. Underscores in the headers' names stand for hyphens."""
    body = checked(models.BasicError, {"message": message, "status": str(status)})
    return Reply(body, status, {key.replace("_", "-"): value for key, value in headers.items()})
