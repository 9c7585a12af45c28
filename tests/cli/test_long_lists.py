import json
from unittest.mock import patch

from cyclopts import CycloptsError
from hypothesis import given, settings
from hypothesis import strategies as st

from evh.cli import application, long_lists

PIECES = st.sampled_from(["--item", "--tag", "--note", "--drop", "--item=z", "--", "-5", "a", "b c", "", "é"])


def outcome(parse, words):
    try:
        return parse(words)[1].arguments
    except CycloptsError as error:
        return type(error)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(PIECES, max_size=7))
def test_a_long_line_means_what_the_parser_alone_makes_of_it(pieces):
    app, words = application("pick"), ["--for", "x", *pieces]
    alone = outcome(lambda words: app.parse_args(words, print_error=False, exit_on_error=False), words)
    with patch.object(long_lists, "FEW_WORDS", 0):
        assert outcome(lambda words: long_lists.parse(app, words), words) == alone


def test_the_parser_meets_a_list_as_one_word(evh, tmp_path, monkeypatch):
    ids = [f"r{number}" for number in range(3000)]
    (tmp_path / "d.csv").write_text("id,q,a,o\n" + "".join(f"{each},question {each},a,a\n" for each in ids))
    evh("eval", "d.csv", "--input", "q", "--expected", "a", "--output", "o")
    app, lengths = type(application("pick")), []
    parse_args = app.parse_args
    monkeypatch.setattr(app, "parse_args", lambda *a, **k: lengths.append(len(a[1])) or parse_args(*a, **k))
    repeated = [word for each in ids[1500:] for word in ("--item", each)]
    picked = json.loads(evh("pick", "--json", "--item", *ids[:1500], *repeated).out)
    assert [each["id"] for each in picked] == ids
    assert lengths == [3]
