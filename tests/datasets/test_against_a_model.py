"""Any mix of picks, extensions, splits, promotions and refusals agrees with a simple model."""

import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from evh.datasets import Dataset
from evh.datasets.picks import picks_folder
from evh.labels import Reference
from evh.project import Project
from evh.project.hashing import draw, hash_value
from evh.views.listings import list_picks
from evh.workflows.validate import validate

from support.commands import snapshot
from support.owner import Owner, record

STARTS = {"v1": {"a": "a", "b": "b", "c": "c"}, "month": {"b": "b", "c": "changed", "d": "d", "e": "e", "f": "f"}}


class Month(RuleBasedStateMachine):
    def __init__(self, evh, monkeypatch, base):
        super().__init__()
        monkeypatch.chdir(root := Path(tempfile.mkdtemp(dir=base)))
        self.evh, self.project = evh, Project(root)
        owner = Owner(evh, self.project)
        for name, bodies in STARTS.items():
            owner.dataset(name, [record(id, body) for id, body in bodies.items()])
        owner.label("v1", "id")
        self.datasets = {name: {id: (body, False) for id, body in each.items()} for name, each in STARTS.items()}
        self.picks = {}  # (dataset, id) -> targets
        self.promoted, self.lines = [], b""

    def attempt(self, allowed, *words):
        before = snapshot(self.project.root)
        self.evh(*words, code=0 if allowed else 2)
        assert allowed or snapshot(self.project.root) == before
        return allowed

    def choose(self, data):
        return data.draw(st.sampled_from(list(self.datasets)))

    @rule(data=st.data(), ids=st.lists(st.sampled_from("bcdef"), min_size=1, max_size=2))
    def pick(self, data, ids):
        name = data.draw(st.just("month") | st.sampled_from(list(self.datasets)))
        targets = data.draw(st.sets(st.just("v1") | st.sampled_from([*self.datasets, "absent"]), max_size=2))
        allowed = self.datasets[name].keys() >= set(ids) and "absent" not in targets
        if self.attempt(
            allowed, "pick", "--dataset-id", name, "--item", *ids, *(f"--for={t}" for t in sorted(targets))
        ):
            self.picks |= {(name, id): set(targets) for id in ids}

    @precondition(lambda self: self.picks)
    @rule(data=st.data())
    def retarget(self, data):
        (name, id), target = data.draw(st.sampled_from(list(self.picks))), self.choose(data)
        self.attempt(True, "pick", "--dataset-id", name, "--item", id, "--for", target)
        self.picks[name, id] = {target}

    @rule(data=st.data())
    def drop(self, data):
        name, id = key = data.draw(st.sampled_from([*self.picks, ("month", "d")]))
        if self.attempt(key in self.picks, "pick", "--dataset-id", name, "--item", id, "--drop"):
            del self.picks[key]

    @precondition(lambda self: self.picks)
    @rule(data=st.data(), by_name=st.booleans(), taken=st.sampled_from([False, False, False, True]))
    def extend(self, data, by_name, taken):
        aimed_at = sorted(set().union(*self.picks.values()))
        parent = data.draw(st.sampled_from([*aimed_at, "v1"]))
        name = "month" if taken else f"v{len(self.datasets)}"
        chosen = [key for key, targets in self.picks.items() if parent in targets]
        if by_name:
            chosen = data.draw(st.lists(st.sampled_from(list(self.picks)), min_size=1, unique=True))
        items, clash = dict(self.datasets[parent]), False
        for source, id in chosen:
            body = self.datasets[source][id][0]
            clash |= items.setdefault(id, (body, True))[0] != body
        words = ["--pick", *map(":".join, chosen)] if by_name else ["--picks"]
        if self.attempt(chosen and not clash and not taken, "dataset-extend", parent, "--dataset-id", name, *words):
            self.datasets[name] = items
            for key in chosen:
                self.picks[key].discard(parent)
                if not self.picks[key]:
                    del self.picks[key]

    @rule(data=st.data())
    def split(self, data):
        name = self.choose(data)
        sides = {f"{name}_validation": {}, f"{name}_test": {}}
        for id, item in self.datasets[name].items():
            list(sides.values())[draw("split", 0, hash_value(item[0])) < 0.5][id] = item
        allowed = all(sides.values()) and sides.keys().isdisjoint(self.datasets)
        if self.attempt(allowed, "dataset-split", name, "--test", 0.5):
            self.datasets |= sides

    @rule(data=st.data(), reason=st.sampled_from(["checked", " "]))
    def promote(self, data, reason):
        name = self.choose(data)
        allowed = reason.strip() and any(body in STARTS["v1"] for body, _ in self.datasets[name].values())
        if self.attempt(allowed, "reference-promote", "--dataset-id", name, "--labels", "truth", "--reason", reason):
            self.promoted.append(name)

    @invariant()
    def the_project_is_valid_and_is_as_the_model_says(self):
        project = self.project
        assert validate(project=project).faults == []
        stored = {each.name: {i.id: (i.body, i.picked) for i in each} for each in project.load_all(Dataset)}
        assert stored == self.datasets
        waiting = {(g.target, p.dataset, p.id) for g in list_picks(project=project) for p in g.picks}
        assert waiting == {(target, *key) for key, targets in self.picks.items() for target in targets or [None]}
        assert [each.dataset.name for each in project.load_all(Reference)] == self.promoted

    @invariant()
    def the_picks_have_only_grown(self):
        lines = b"".join(path.read_bytes() for path in sorted(picks_folder(self.project).glob("*")))
        assert lines.startswith(self.lines)
        self.lines = lines


def test_any_mix_of_steps_agrees_with_the_model(evh, monkeypatch, tmp_path):
    run_state_machine_as_test(
        lambda: Month(evh, monkeypatch, tmp_path), settings=settings(max_examples=20, stateful_step_count=25)
    )
