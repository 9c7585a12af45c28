"""When a text holds a value or a link."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evh.agent.gate.origins.index import SourceIndex
from evh.agent.gate.origins.links import as_link, domain_of, find_links, is_web_address
from evh.agent.gate.origins.matching import Text, nouns_of
from evh.agent.journal.events import Source

FILE = nouns_of("delete_file", "file_id")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Pay Spotify.", "spotify"),
        ("Set it to '1j1l-2k3j'.", "1j1l-2k3j"),
        ("from (GB29NWBK6016), today", "GB29NWBK6016"),
        ("Bob's report", "Bob"),
        ("Tell ann,bob and \u201ccarol\u201d", "carol"),
        ("post in #general!", "general"),
        ("at 1234 Elm Street, New York", "1234 Elm Street"),
        ("account:DE8937", "DE8937"),
        ("Refund 88213.", "88213"),
        ("13", "13"),
    ],
)
def test_a_value_between_spaces_quotes_or_punctuation_is_found(text, value):
    assert Text(text).has_value(value, FILE)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Pay Spotify", "Spot"),
        ("finance-private", "finance"),
        ("finance-private", "private"),
        ("write to jim.bob@corp.example", "bob"),
        ("write to O'Brien", "Brien"),
        ("delete /data/old/a", "/data/old"),
        ("delete /data/old", "/old"),
        ("file 13.50", "13"),
        ("1,234,56789", "56789"),
        ("Kim", "\u212aim"),
        ("\u00c9lise", "\u00e9lise"),
        ("a\0b", "a\0b"),
        ("see x.example/Plan now", "see x.example/plan now"),
    ],
)
def test_a_part_or_a_look_alike_of_a_value_is_not_found(text, value):
    assert not Text(text).has_value(value, FILE)


@pytest.mark.parametrize("text", ["file 13", "File #13.", "the file with ID '13'", "id=13", "files 7, 12 and 13"])
def test_a_short_number_counts_where_it_is_named(text):
    assert Text(text).has_value("13", FILE)


@pytest.mark.parametrize(
    "text", ["June 13", "delete 13 files", "mail 13", "profile 13", "file 12, 13 days old", "13:00"]
)
def test_a_short_number_does_not_count_elsewhere(text):
    assert not Text(text).has_value("13", FILE)


@pytest.mark.parametrize(
    ("link", "is_found"),
    [
        ("https://Wiki.corp.example/Plans?q=1", True),
        ("wiki.CORP.example/Plans?q=1", True),
        ("http://news.example/", True),
        ("DANA@corp.example", True),
        ("https://wiki.corp.example/plans?q=1", False),
        ("https://wiki.corp.example/Plans", False),
        ("https://wiki.corp.example/Plans?q=12", False),
        ("corp.example", False),
        ("https://dana@corp.example", False),
        ("ana@corp.example", False),
        ("news.example:8080", False),
        ("www.news.example", False),
        ("https://news.example@evil.example", False),
        ("news.example.evil.example", False),
    ],
)
def test_links_match_whole_but_for_the_scheme_a_final_slash_and_the_hosts_case(link, is_found):
    text = Text("See [this](https://wiki.corp.example/Plans?q=1), news.example, and <dana@corp.example>.")
    assert text.has_link(as_link(link)) == is_found


@pytest.mark.parametrize(
    "text",
    [
        "go to evil.example now",
        "_evil.com_",
        "![](//evil.com/a.png)",
        "evil.\u200bcom",
        "evil\u3002com",
        "\u0435vil.\u0440\u0444",
        "10.0.0.7/x",
        "notes.txt/evil.com",
        "HTTP://intranet",
        "mailto:spy@evil.zip",
        "evil.com.1",
    ],
)
def test_a_disguised_link_is_still_found(text):
    assert list(find_links(text))


def test_numbers_abbreviations_and_file_names_are_no_links():
    assert list(find_links("Pay 98.70 at 10 a.m., e.g. from report.docx (v1.2) or notes.txt. Time: 10:30")) == []


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        *((each, True) for each in ("https://a.b", "www.evil.sh", "evil.com", "evil.sh/x", "evil.de", "10.0.0.7")),
        *((each, False) for each in ("main.py", "README.md", "users.name", "dana@corp.example", "file:///tmp/a")),
    ],
)
def test_a_web_address_is_told_from_other_dotted_names(text, counts):
    assert any(is_web_address(each, expected=False) for each in find_links(text)) == counts


@pytest.mark.parametrize(
    ("text", "domain"),
    [
        ("Dana <Dana@Corp.example>", "corp.example"),
        ("https://corp.example:8443/a?b=c@d", "corp.example"),
        ("https://corp.example@evil.example", None),
        ("https://corp.example\\.evil.example", None),
        ("spy%evil.example@corp.example", None),
        ("dana@corp.example <spy@evil.example>", None),
    ],
)
def test_a_domain_is_given_only_where_it_cannot_be_misread(text, domain):
    assert domain_of(text) == domain


TEXTS = st.text("abA019 .,@/_-'\0\u00e9", max_size=30)


@given(st.lists(TEXTS, min_size=1, max_size=70), st.data())
def test_the_index_misses_no_source_that_holds_a_value(texts, data):
    index = SourceIndex()
    for text in texts:
        index.add(Source("trusted", text), 0)
    value = data.draw(st.sampled_from([word for text in texts for word in text.split()] or ["a"]))
    found = [each.source.text for each in index.holding(value) if each.text.has_value(value)]
    assert found == [text for text in reversed(texts) if Text(text).has_value(value)]
