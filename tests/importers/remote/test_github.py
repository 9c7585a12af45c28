import json

import pytest

from evh.importers import Sample

from support.github_server import GitHubServer, error
from support.loopback import LoopbackService, Reply

TOKEN = "ghp_synthetic0canary0token"
GITHUB = ("--importer", "github")


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    with GitHubServer(token=TOKEN) as server:
        yield server


@pytest.fixture
def issues(capture, github):
    return lambda *words, **query: capture(*GITHUB, *github.query(**query), *words)


def test_the_body_is_the_title_and_text_and_the_outcome_is_flat(github, issues):
    github.add("Checkout fails", "It gives a 500.", labels=["bug"]).close("maya", comment="Fixed in 1.2")
    record = issues().only
    (event,) = record["outcome"].pop("events")
    assert record == {
        "id": "1",
        "body": "Checkout fails\n\nIt gives a 500.",
        "fields": {"number": 1, "title": "Checkout fails", "author": "sam", "comments": 1},
        "created_at": "2026-03-01T01:00:00Z",
        "source": f"{github.url}/acme/shop/issues/1",
        "labels": ["bug"],
        "outcome": {
            "state": "closed",
            "state_reason": "completed",
            "closed_at": "2026-03-01T02:00:01Z",
            "closed_by": "maya",
            "close_comment": "Fixed in 1.2",
            "reopened": False,
        },
    }
    assert event["comment_inferred"]


def test_every_page_is_read_by_its_link_and_pull_requests_are_left_out(github, issues):
    github.page_size = 2
    for number in range(1, 10):
        github.add_pull_request("A change") if number in (3, 4, 5) else github.add("An issue").close()
    made = issues()
    assert (made.ids, made.manifest["read"]) == (["1", "2", "6", "7", "8", "9"], 6)


def test_an_empty_page_with_a_link_is_not_the_end(github, issues):
    github.add("An issue")
    github.faults.append(Reply([], headers={"Link": f'<{github.url}/repositories/1/issues?after=0>; rel="next"'}))
    assert issues().ids == ["1"]


def test_an_issue_on_two_pages_is_read_once(github, issues):
    link = {"Link": f'<{github.url}/repositories/1/issues?after=0>; rel="next"'}
    github.faults.append(Reply([github.add("An issue").row | {"title": "Its old title"}], headers=link))
    assert issues().ids == ["1"]


def test_pages_that_lead_in_a_circle_are_refused(github, refusal):
    github.faults += [Reply([], headers={"Link": f'<{github.url}/repositories/1/issues?after=0>; rel="next"'})] * 9
    assert "circle" in refusal(*GITHUB, *github.query())


def test_the_window_is_on_creation_though_githubs_since_is_on_updates(github, issues):
    github.page_size = 1
    github.add("Old, and updated in the window").comment("sam", "Any news?", after=5400)
    for title in ("At since, never updated", "Inside", "At until", "Later", "Later still"):
        github.add(title)
    assert issues(since="2026-03-01T02:00:00Z", until="2026-03-01T04:00:00Z").ids == ["2", "3"]
    assert github.requests[0].get("since") == "2026-03-01T01:59:59Z"
    assert len(github.requests) == 4


def test_state_and_labels_choose_issues(github, issues):
    github.add("Open", labels=["bug", "good first issue"])
    github.add("Closed", labels=["bug"]).close()
    assert issues(state="closed").ids == ["2"]
    assert issues(labels="bug,good first issue").ids == ["1"]


def test_timelines_are_fetched_only_for_the_sample(github, issues):
    for _ in range(40):
        github.add("An issue").close()
    made = issues("--sample-rate", 0.2, "--seed", 3)
    assert made.ids == [str(number) for number in range(1, 41) if Sample(0.2, 3).keeps(str(number))]
    assert made.manifest["read"] == 40
    assert len(github.asked("/timeline")) == len(made.ids) > 0


def test_close_reopen_and_close_again_each_keep_their_actor_and_comment(github, issues):
    github.page_size = 2
    issue = github.add("Flaky").close("maya", "not_planned", "Cannot reproduce")
    issue.reopen("sam", "Here is how").close("li", "completed", "Fixed")
    outcome = issues().only["outcome"]
    assert [(each["event"], each["actor"], each["state_reason"], each["comment"]) for each in outcome["events"]] == [
        ("closed", "maya", "not_planned", "Cannot reproduce"),
        ("reopened", "sam", "reopened", "Here is how"),
        ("closed", "li", "completed", "Fixed"),
    ]
    assert (outcome["closed_by"], outcome["close_comment"], outcome["reopened"]) == ("li", "Fixed", True)


def test_a_reopened_issue_has_no_verdict(github, issues):
    github.add("Flaky").close("maya", comment="Fixed").reopen("sam")
    outcome = issues().only["outcome"]
    assert (outcome["state"], outcome["closed_by"], outcome["close_comment"]) == ("open", None, None)


@pytest.mark.parametrize(
    ("history", "comment"),
    [
        (lambda issue: issue.close("maya").comment("maya", "Just after", 120), "Just after"),
        (lambda issue: issue.close("maya").comment("maya", "Too late", 121), None),
        (lambda issue: issue.comment("maya", "Long before").close("maya"), None),
        (lambda issue: issue.comment("sam", "Someone else").close("maya", after=1), None),
        (lambda issue: issue.comment("maya", "Far").close("maya", after=50).comment("maya", "Near", 5), "Near"),
        (lambda issue: issue.close("maya", comment="First").reopen("maya", after=5).close("maya", after=5), None),
        (lambda issue: issue.close("maya").reopen("maya", after=9).comment("maya", "Oops", 1).close(after=60), None),
        (lambda issue: issue.close("ghost", comment="Perhaps another deleted account"), None),
    ],
)
def test_the_closing_comment_is_the_closers_nearest_and_never_crosses_a_reopen(github, issues, history, comment):
    history(github.add("An issue"))
    assert issues().only["outcome"]["close_comment"] == comment


def test_deleted_users_odd_labels_and_new_values_are_read(github, issues):
    issue = github.add("An issue", author=None).close("maya", comment="Done")
    issue.row |= {"labels": ["plain", {"name": "object"}, {}], "state_reason": "brand_new", "closed_by": None}
    issue.timeline = [event | {"actor": None, "user": None} for event in issue.timeline] + [{"event": "committed"}]
    record = issues().only
    assert (record["fields"]["author"], record["labels"]) == (None, ["plain", "object"])
    assert [record["outcome"][key] for key in ("state_reason", "closed_by", "close_comment")] == [
        "brand_new",
        None,
        None,
    ]


def test_an_issue_deleted_during_the_capture_is_counted(github, issues):
    github.add("Goes").close()
    github.add("Stays").close()
    github.faults += [None, error(410, "This issue was deleted")]
    made = issues()
    assert (made.ids, made.manifest["counts"]) == (["2"], {"deleted_meanwhile": 1})


def test_a_renamed_repository_redirects_once_and_keeps_its_ids(github, issues):
    github.former_names.add("acme/store")
    github.add("One").close()
    github.add("Two").close()
    assert issues(repo="acme/store").records == issues().records
    assert sum("acme/store" in request.path for request in github.requests) == 1


NOON = {"Date": "Sun, 01 Mar 2026 12:00:00 GMT"}


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ([error(403, "Slow down", retry_after="7")], [7]),
        ([error(429, "Slow down", retry_after="Sun, 01 Mar 2026 12:00:30 GMT", **NOON)], [30]),
        ([error(403, "Limit", x_ratelimit_remaining="0", x_ratelimit_reset="1772366700", **NOON)], [301]),
        ([error(403, "You have exceeded a secondary rate limit", x_ratelimit_remaining="40")] * 2, [60, 120]),
        ([error(429, "Too many")], [60]),
    ],
)
def test_a_rate_limit_is_waited_out_and_the_user_is_told(github, issues, waits, faults, expected):
    github.add("An issue")
    github.faults += faults
    made = issues()
    assert (made.ids, waits) == (["1"], expected)
    assert f"wait of {expected[0]} s" in made.err


def test_outages_and_dropped_connections_are_retried_with_growing_waits(github, issues, waits):
    github.add("An issue").close(comment="Done")
    github.faults += [Reply(b"<h1>Bad gateway", 502), Reply(sent=0), Reply([{}] * 9, sent=0.5), None, error(500, "Oh")]
    assert issues().only["outcome"]["close_comment"] == "Done"
    assert waits == [0.5, 1, 2, 0.5]


@pytest.mark.parametrize(
    ("faults", "said", "requests"),
    [
        ([error(503, "Down")] * 9, "503", 6),
        ([error(429, "Slow down", retry_after="1")] * 9, "429", 6),
        ([error(429, "Slow down", retry_after="86400")], "86,400 s", 1),
        ([error(403, "Resource not accessible by personal access token")], "needs permission", 1),
        ([error(404, "Not Found")], "private one needs GITHUB_TOKEN", 1),
        ([Reply(b"<html>Sign in")], "did not answer as GitHub does", 1),
        ([Reply(sent=0)] * 9, "Could not read from GitHub", 3),
    ],
)
def test_what_retrying_cannot_mend_is_refused_with_its_cause(github, refusal, faults, said, requests):
    github.faults += faults
    assert said in refusal(*GITHUB, *github.query())
    assert len(github.requests) == requests


def test_a_failure_part_way_writes_nothing(github, refusal):
    github.add("One").close()
    github.add("Two").close()
    github.faults += [None, None] + [error(500, "Down")] * 9
    assert "500" in refusal(*GITHUB, *github.query())


def test_a_bad_token_is_refused_at_once_and_not_shown_even_if_the_server_repeats_it(github, refusal):
    github.faults.append(error(401, f"Bad credentials: {TOKEN}"))
    message = refusal(*GITHUB, *github.query())
    assert ("Set GITHUB_TOKEN" in message, TOKEN in message, len(github.requests)) == (True, False, 1)


def test_a_token_pasted_wrongly_is_not_shown(github, refusal, issues, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", f"{TOKEN}\nmore")
    assert TOKEN not in refusal(*GITHUB, *github.query())
    monkeypatch.setenv("GITHUB_TOKEN", f"{TOKEN}\r\n")
    assert issues().ids == []
    for url in (github.url.replace("//", f"//me:{TOKEN}@"), f"{github.url}?access_token={TOKEN}"):
        message = refusal(*GITHUB, *github.query(api_url=url))
        assert "environment" in message
        assert TOKEN not in message


@pytest.mark.parametrize("how", ["redirect", "link"])
def test_the_token_goes_only_to_its_own_origin_and_into_no_file(github, issues, project, how):
    with GitHubServer() as other:
        other.add("Elsewhere")
        url = f"{other.url}/repositories/1/issues"
        moved = {
            "redirect": error(302, "Found", Location=url),
            "link": Reply([], headers={"Link": f'<{url}>; rel="next"'}),
        }
        github.faults.append(moved[how])
        made = issues()
    assert made.ids == ["1"]
    assert github.requests[0].headers["authorization"] == f"Bearer {TOKEN}"
    assert TOKEN not in str(other.requests) + made.err
    assert not any(TOKEN.encode() in path.read_bytes() for path in project.root.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ({"repo": "shop"}, "OWNER/NAME"),
        ({"repo": "acme/.."}, "OWNER/NAME"),
        ({"repo": "acme/shop?state=open"}, "OWNER/NAME"),
        ({"state": "merged"}, "merged"),
        ({"label": "bug"}, "Did you mean 'labels'"),
        ({"api_url": "127.0.0.1"}, "not a web address"),
        ({"api_url": ""}, "not a web address"),
    ],
)
def test_a_wrong_query_is_refused_before_any_request(github, refusal, query, said):
    assert said in refusal(*GITHUB, *github.query(**query))
    assert not github.requests


def test_a_continued_capture_holds_only_the_new_issues(github, issues, capture):
    github.add("One")
    first = issues()
    github.add("Two")
    assert capture("--since-capture", first.manifest["name"]).ids == ["2"]


def test_it_passes_importer_check(github, evh):
    for number in range(5):
        github.add(f"Issue {number}").close(comment="Done")
    assert evh("importer-check", "github", *github.query(), "--json").json["passed"]


def test_octokits_recording_gives_13_issues_over_5_pages(public_data, capture):
    with LoopbackService() as server:
        text = (public_data / "github/octokit/paginate-issues.json").read_text()
        for page in json.loads(text.replace("https://api.github.com", server.url)):
            server.faults.append(Reply(page["response"], headers={"Link": page["headers"]["link"]}))
        made = capture(*GITHUB, "--query", "repo=octokit-fixture-org/paginate-issues", f"api_url={server.url}")
    assert made.ids == [str(number) for number in range(13, 0, -1)]
    assert [request.get("page") for request in server.requests] == [None, "2", "3", "4", "5"]
    assert all(record["body"] == record["fields"]["title"] for record in made.records)


def test_hub4js_recordings_give_their_outcomes(public_data, capture):
    def recorded(name):
        return json.loads(next((public_data / "github/hub4j").glob(f"*/__files/{name}.json")).read_text())

    with LoopbackService() as server:
        issues = [recorded(name) for name in ("9-*_issues_2", "8-*_issues_18", "9-*_issues_313")]
        server.faults += [Reply(issues), Reply([]), Reply([]), Reply(recorded("7-*_313_events"))]
        made = capture(*GITHUB, "--query", "repo=hub4j-test-org/GHIssueTest", f"api_url={server.url}")
    outcomes = [record["outcome"] for record in made.records]
    assert [(each["state"], each["state_reason"]) for each in outcomes] == [
        ("closed", "completed"),
        ("closed", "not_planned"),
        ("closed", None),
    ]
    assert [each["closed_by"] for each in outcomes] == [issue["closed_by"]["login"] for issue in issues]
    assert made.records[2]["labels"] == ["test-label"]
