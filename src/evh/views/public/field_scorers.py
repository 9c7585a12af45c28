"""The scorers of single fields are named after the keys in the labels, so they are hidden with the labels."""

from copy import copy

from evh.datasets.scorecard_versions import ScorecardVersion


def without_field_scorers(version: ScorecardVersion) -> ScorecardVersion:
    """A scorecard less those scorers, or the same object if it has none. The primary stays, since someone named it."""
    scorers = version.settings.get("named_scorers", [])
    hidden = {scorer["name"] for scorer in scorers[1:] if "field" in scorer}
    if not hidden:
        return version
    margins = version.settings.get("margins", {})
    shown = copy(version)
    shown.settings = version.settings | {
        "named_scorers": [scorer for scorer in scorers if scorer["name"] not in hidden],
        "margins": {name: margin for name, margin in margins.items() if name not in hidden},
    }
    return shown
