"""The fields that hold no user's text. Any other, so any new one, is null if hidden, and else passes the net."""

from collections.abc import Callable
from typing import Any, cast

import msgspec

Json = dict[str, Any]

# By the name of the shape. A listed field holds counts, scores, the names of stored things, words of evh's own,
# or other shapes, which are held to their own lines.
KEPT = {
    shape: frozenset(names.split())
    for shape, names in {
        # The sheet
        "Sheet": "dataset labels scorer lower_is_better is_share margin cluster_by items in_subset matched signals"
        " sets runs by groups slices picked measures classes_left_out",
        "Measure": "name kind lower_is_better is_share has_range margin reads_labels is_function",
        "ScoreFigures": "mean low high scored total verdict reason pairs difference difference_low difference_high"
        " detectable win_rate better worse p bad_answers unscored median p95 ratio"
        " fault_rows unscored_share basis more_labels more_items",
        "MoreItems": "items calls cost",
        "Stopping": "baseline scorer margin arms seed cluster_by verdict beaten_by unasked",
        "Basis": "labels items described labelled blank production",
        "SetSummary": "name source labelled verdicts_on",
        "Group": "value items runs where",  # The value is that of a field or a label which is shown.
        "ChangedSlices": "scorer tested slices",
        "ChangedSlice": "arm field value where items difference overall better worse verdict marked",  # likewise
        "RunFigures": "name run partial mean low high scored total verdict reason pairs difference difference_low"
        " difference_high detectable win_rate better worse p picked pass_k bad_answers unscored scores cost"
        " basis more_labels more_items stopping promoted summary stale frontier spent latency metrics judges",
        "JudgeNote": "scorer against is_rival rescore calibration",
        "Calibration": "labels of_verdicts items agreed kappa corrected weighted",
        "MetricResult": "name higher_is_better value error",  # The error is an exception's type.
        "Picked": "mean scored right total",
        "Latency": "median p95",
        "Estimate": "mean low high scored total",
        "Row": "signals picked new_fields labels cells winners",
        "RowLabel": "set source",
        "Cell": "run score attempts right scored",
        "Attempt": "repeat status scores cost latency",
        "AttemptScore": "score right fault",
        "Output": "status repeat cost latency score input_tokens output_tokens",
        "Score": "score right repeat fault",
        # Captures
        "Capture": "name created_at importer window sample stratify read kept newest continues",
        "Window": "since until",
        "Sample": "rate seed",
        "Stratify": "per",
        "Link": "name",
        "Record": "created_at",
        # Datasets, labels and picks
        "DatasetEntry": "name created_at items picked origin lineage fields label_sets reference picks_waiting"
        " scorecard",
        "ScorecardEntry": "labels scorers margins cluster_by baseline",
        "Origin": "kind",
        "Lineage": "parent added removed changed",
        "Field": "type values declared",
        "SetEntry": "name dataset created_at source by labelled items counts random_sample reference_for verdicts_on",
        "SetPair": "first second items agreed kappa",
        "PickEntry": "dataset capture targets by at labels",
        "PickLabel": "set source",
        # Runs
        "RunSummary": "run arm dataset created_at provider model finished partial repeats items outputs statuses"
        " stopping spent cost latest labels scorer lower_is_better is_share score basis promoted"
        " state detail",
        "Promoted": "at current",
        "Deployment": "run arm dataset promoted_at lacks provider capture unchecked records ran_it ran_other"
        " did_not_say passed",
        # Agent traces
        "Summary": "trace_id tenant agent started_at status reason model steps denied input_tokens output_tokens"
        " cost seconds mode would_stop verdicts parent",
        "Run": "trace_id tenant agent started_at status reason model steps denied input_tokens output_tokens"
        " cost seconds mode would_stop verdicts parent approval",
        "Trace": "run read_only as_of limits previous steps verified parent proxied in_framework sub_agents next_step",
        "NextStep": "text command",
        "Ruled": "tool verdict rule",  # A tool's name is kept there only if the toolset has it.
        "Limits": "steps tokens cost seconds rejections",
        "Step": "number at model input_tokens output_tokens cost model_seconds seconds calls accepted",
        "TracedCall": "number step status code effect verdict policy rule approval unenforced ruled seconds asked"
        " sub_agents",
        "ApprovalState": "status state expires_at decided_at",
        "Unenforced": "verdict code",
    }.items()
}


def plain(value: Any, *, hidden: bool) -> Any:
    """A result as JSON values. If it is `hidden`, every field that is not listed is null. No net is applied."""
    return _with_unlisted(value, lambda _: None) if hidden else msgspec.to_builtins(value)


def filtered(value: Any, net: Callable[[list[Any]], list[Any]]) -> Any:
    """A result as JSON values, with all the fields that are not listed passed through `net` together."""
    remaining = iter(net(unlisted(value)))
    return _with_unlisted(value, lambda _: next(remaining))


def unlisted(value: Any) -> list[Any]:
    """What a result holds outside the listed fields, as JSON values."""
    found: list[Any] = []
    _with_unlisted(value, found.append)
    return cast(list[Any], msgspec.to_builtins(found))


def _with_unlisted(value: Any, change: Callable[[Any], Any], is_listed: bool = False) -> Any:
    if isinstance(value, msgspec.Struct):
        kept = KEPT.get(type(value).__name__, ())
        fields = ((name, getattr(value, name)) for name in value.__struct_fields__)
        return {name: _with_unlisted(each, change, True) if name in kept else change(each) for name, each in fields}
    if isinstance(value, list | tuple) and (is_listed or all(isinstance(each, msgspec.Struct) for each in value)):
        return [_with_unlisted(each, change, is_listed) for each in value]
    if isinstance(value, dict) and is_listed:
        return {key: _with_unlisted(each, change, True) for key, each in value.items()}
    return msgspec.to_builtins(value) if is_listed else change(value)
