import pytest

from evh.runs.arms import base

from support.runs import answering, config, tickets


@pytest.mark.parametrize(
    ("usual", "extra", "verdict"), [(0.1, 0.03, "undecided"), (2, 0.3, "undecided"), (0.1, 0.5, "worse_on_most")]
)
def test_only_a_gap_in_time_that_load_could_not_explain_gets_a_verdict(evh, monkeypatch, usual, extra, verdict):
    tickets(evh, 40)
    for name, seconds in (("first", usual), ("second", usual + extra)):
        monkeypatch.setattr(base, "round", lambda *_, seconds=seconds: seconds, raising=False)  # of the time taken
        config(name, adapter=answering(repr(name)))
        evh("run", "--config", name)
    second = evh("inspect", "--runs", "first,second", "--json").json["runs"][1]
    assert second["latency"]["median"] == pytest.approx(usual + extra)
    assert second["scores"]["latency"]["verdict"] == verdict
    assert ("takes" in second["summary"]) == (verdict != "undecided")
