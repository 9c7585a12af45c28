"""The scorers that the first release's sheet measured a dataset's runs by."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field

from evh.project.manifests import numbered_names
from evh.project.migration.format_1 import Dataset, Format1Project, Json, Run, Scoring

MATCH = {"name": "match", "type": "match"}
ADAPTER = {"name": "adapter", "type": "adapter"}

_PART_KEYS = ("path", "extract", "or_whole")  # where a scorer looks in an output
_CONNECTION_KEYS = ("api_key_env", "timeout", "retries", "price")  # a judge's settings that change no verdict


class ScoredRun:
    """A run, with the scorers, labels and adapter that it was last scored with."""

    def __init__(self, run: Run, scorings: list[Scoring]) -> None:
        self.run, self.scorings = run, scorings
        last = scorings[-1] if scorings else None
        self._holder = last or run
        has_score = self._holder.adapter and "score" in self._holder.adapter["functions"]
        self._default = ADAPTER if has_score else MATCH
        configured = run.config.get("scorers")
        self.scorers: list[Json] = last.scorers if last else configured or [self._default]
        self.chosen = last.chosen if last else bool(configured)  # Someone named its first scorer.
        self.labels = last.labels.name if last and last.labels else None

    @property
    def can_lead(self) -> bool:
        """Whether its first scorer could measure the other runs: it was named for this run, or borrowed."""
        return self.chosen or self.scorers[0] != self._default

    def code(self, spec: Json) -> Json | None:
        """The adapter whose `score` a scorer calls, if it calls one, as a scorecard keeps it."""
        if spec["type"] != "adapter" or self._holder.adapter is None:
            return None
        source = (self._holder.folder / self._holder.files["adapter"][0].file).read_bytes()
        return {"path": self._holder.adapter["path"], "source": b64encode(source).decode()}

    @property
    def same(self) -> str | None:
        """The path of its adapter, if that has a function `same`."""
        adapter = self._holder.adapter
        return adapter["path"] if adapter and "same" in adapter["functions"] else None

    def measured_like(self, lead: "ScoredRun") -> Json:
        """The lead's first scorer as it applied to this run, which could keep its answer in another part."""
        wanted, own_first = lead.scorers[0], self.scorers[0]
        if self is lead:
            return wanted
        if "model" in wanted:
            judged = [spec for each in reversed(self.scorings) for spec in each.scorers if spec["name"] in each.judges]
            return _same_measure(wanted, [*judged, *self.scorers]) or _measure(wanted) | _part(own_first)
        if not self.chosen:
            return _or_whole_output(wanted)
        own = _same_measure(wanted, self.scorers)
        if own and self.code(wanted) == lead.code(wanted):
            return own
        return _measure(wanted) | _part(own_first) if _reads_a_part(own_first) else _or_whole_output(wanted)


@dataclass
class _Settings:
    """A scorecard's settings, as they are gathered."""

    scorers: dict[str, Json] = field(default_factory=dict)
    code: dict[str, Json] = field(default_factory=dict)
    run_parts: dict[str, dict[str, Json]] = field(default_factory=dict)

    def add(self, spec: Json, code: Json | None) -> str:
        """Add a scorer, unless it is there. Returns its name, which is numbered if another scorer had that name."""
        for name in numbered_names(spec["name"]):
            if name not in self.scorers:
                self.scorers[name] = _or_whole_output(spec) | {"name": name}
                self.code |= {name: code} if code else {}
            if _same_measure(spec, [self.scorers[name]]) and self.code.get(name) == code:
                return name
        raise AssertionError("the names never end")

    def keep_part(self, name: str, run: Run, spec: Json) -> None:
        """Keep where one run's answer was read, if the scorecard would read it otherwise."""
        if _part(spec) != _part(self.scorers[name]):
            self.run_parts.setdefault(name, {})[run.name] = _part(spec)


def scored_runs(project: Format1Project, dataset: Dataset) -> tuple[list[ScoredRun], list[ScoredRun]]:
    """The runs that the sheet showed, in its order; and every run."""
    every = [ScoredRun(run, project.scorings(run)) for run in project.runs(dataset)]
    whole = [each for each in every if each.run.limit is None]
    latest = {each.run.arm: each for each in whole or every}
    return list(latest.values()), every


def scorer_settings(shown: list[ScoredRun], every: list[ScoredRun]) -> Json:
    """The primary is the first scorer that was named for a run, else one that was borrowed. The others follow."""
    leads = [each for each in shown if each.can_lead]
    lead = min(leads, key=lambda each: not each.chosen, default=shown[0])
    settings = _Settings()
    primary = settings.add(lead.scorers[0], lead.code(lead.scorers[0]))
    for each in every:
        settings.keep_part(primary, each.run, each.measured_like(lead))
    for each in shown:
        named = each.scorers if each.chosen else each.scorers[1:]
        for spec in named:
            if spec["name"] != primary and spec is not each.measured_like(lead):
                settings.keep_part(settings.add(spec, each.code(spec)), each.run, spec)
    scorers = [_against_arm(spec, shown) for spec in settings.scorers.values()]
    found: Json = {"same": next(filter(None, (each.same for each in shown)), None)}
    if leads or scorers != [MATCH]:
        found |= {"named_scorers": scorers, "code": settings.code, "run_parts": settings.run_parts}
    return {key: value for key, value in found.items() if value}


def _against_arm(spec: Json, shown: list[ScoredRun]) -> Json:
    """A scoring named a judge's rival by its run. A scorecard names its arm, where that means the same run."""
    arms = {each.run.name: each.run.arm for each in shown if each.run.limit is None}
    return spec | {"against": arms[spec["against"]]} if spec.get("against") in arms else spec


def _measure(spec: Json) -> Json:
    return {key: value for key, value in spec.items() if key not in _PART_KEYS}


def _part(spec: Json) -> Json:
    return {key: spec[key] for key in _PART_KEYS if spec.get(key)}


def _reads_a_part(spec: Json) -> bool:
    return bool(spec.get("path") or spec.get("extract"))


def _or_whole_output(spec: Json) -> Json:
    """For another arm, which may give its answer bare."""
    return spec | {"or_whole": True} if _reads_a_part(spec) else spec


def _same_measure(wanted: Json, specs: Sequence[Json]) -> Json | None:
    def identity(spec: Json) -> Json:
        model = {key: value for key, value in spec.get("model", {}).items() if key not in _CONNECTION_KEYS}
        return _measure(spec) | {"name": "", "model": model}

    return next((spec for spec in specs if identity(spec) == identity(wanted)), None)
