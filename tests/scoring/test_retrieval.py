"""recall@k, mrr and ndcg@k."""

import pytest
import pytrec_eval
from hypothesis import example, given
from hypothesis import strategies as st

from evh.project import Refused
from evh.scoring import Output, Scorer, parse_scorer, parse_scorers

IDS = st.sampled_from([f"d{number}" for number in range(12)])


def score(scorer, output, accepts):
    return Scorer(parse_scorer(scorer, "test")).score([Output("a", output)], [accepts])[0]


@given(
    st.lists(IDS, min_size=1, unique=True),
    st.dictionaries(IDS, st.integers(0, 3)).filter(lambda grades: any(grades.values())),
    st.integers(1, 15),
)
@example(["d1", "d2"], {"d2": 3, "d1": 1, "d3": 2}, 2)
def test_each_measure_equals_trec_evals(ranked, grades, k):
    oracle = pytrec_eval.RelevanceEvaluator({"q": grades}, {f"recall.{k}", f"ndcg_cut.{k}", "recip_rank", "ndcg"})
    theirs = oracle.evaluate({"q": {found: -float(rank) for rank, found in enumerate(ranked)}})["q"]
    names = {f"recall@{k}": f"recall_{k}", f"ndcg@{k}": f"ndcg_cut_{k}", "mrr": "recip_rank", "ndcg": "ndcg"}
    for ours, name in names.items():
        assert score(ours, ranked, [grades]).score == pytest.approx(theirs[name])


@pytest.mark.parametrize(
    "output", [["7", "1"], [7, 1.0], '["7", "1"]', "['7', '1']", [{"id": 7, "text": "a"}, {"id": "1", "text": "b"}]]
)
@pytest.mark.parametrize("accepts", [["1", "2"], [[1, 2]], ["[1, 2]"], [{"1": 1, "2": 1, "7": 0, "8": None}]])
def test_ids_are_read_however_a_file_spells_them(output, accepts):
    found = score("recall@2", output, accepts)
    assert (found.score, found.right, found.reason) == (0.5, False, "missed 2")


def test_an_id_that_comes_twice_gains_once_and_still_takes_its_place():
    assert score("ndcg@2", ["a", "a", "b"], ["a", "b"]).score == score("ndcg@2", ["a", "x"], ["a", "b"]).score
    assert score("mrr@2", ["x", "x", "a"], ["a"]).score == 0


def test_retrieving_nothing_is_wrong_and_what_is_not_a_list_of_ids_is_unscored():
    assert score("mrr", [], ["a"]).score == 0
    for output in ("a, b", "I found a", {"answer": "a"}, [{"text": "a"}], [["a"]]):
        assert score("mrr", output, ["a"]).fault == "unreadable"
    assert score("mrr", ["a"], [[]]).fault == "unlabelled"
    assert score("mrr", ["a"], ["a,b"]).fault == "unreadable"


def test_a_path_finds_the_ids_in_a_structured_output():
    assert score({"type": "mrr", "path": "docs"}, {"answer": "Yes", "docs": ["x", "a"]}, ["a"]).score == 0.5


def test_a_cut_off_is_part_of_the_name_and_must_be_a_count():
    specs = parse_scorers({"recall@5": None, "top": "ndcg@3"}, "test")
    assert [(spec.name, spec.type, spec.k) for spec in specs] == [("recall@5", "recall", 5), ("top", "ndcg", 3)]
    for written in ("recall@k", "recall@0", "recall@", "f1@3"):
        with pytest.raises(Refused):
            parse_scorer(written, "test")


def test_two_retrievers_are_compared_from_a_csv_file(evh, project):
    rows = ["q,relevant,old,new", *(f'q{n},"[""a"", ""b""]","[\'x\', \'a\']","[""b"", ""a""]"' for n in range(12))]
    (project.root / "search.csv").write_text("\n".join(rows))
    flags = ("--input", "q", "--expected", "relevant", "--output", "old", "new", "--scorer", "recall@2", "--json")
    old, new = evh("eval", "search.csv", *flags).json["runs"]
    assert (old["mean"], new["mean"], new["verdict"]) == (0.5, 1, "better")
