"""All that is timed, by name. A slot, such as {item}, is filled from the facts of the project."""

import shlex
import sys
from dataclasses import dataclass, field
from typing import Any

from benchmarks.measure import PEERS
from benchmarks.surface.projects import EXTRACT

ECHO_SERVER = shlex.join([sys.executable, str(PEERS / "mcp_echo.py")])
MONTH = "--dataset-id month"
SHEET = f"inspect {MONTH} --labels outcomes"
COLUMNS = "--id id --input body --expected expected --output {arms} --field {fields}"


@dataclass(frozen=True)
class Works:
    commands: dict[str, str]
    library: dict[str, str]  # Python, after `import evh`
    pages: dict[str, str]
    tools: dict[str, tuple[str, dict[str, Any]]]
    hidden: dict[str, str]  # how a row's name ends -> the dataset that is hidden for it
    shapes: dict[str, str] = field(default_factory=dict)  # a work that only one shape bears on -> that shape


# Hiding changes only these, the pages and the tools.
PUBLISHING = {"catalog": "catalog --out site", "export": "export --out deploy"}

ON_RECORDS = Works(
    commands={
        "eval": f"eval month.csv --dataset-id new {COLUMNS} {EXTRACT}",
        "capture": "capture --query path=month.jsonl --capture new",
        "capture, CSV": "capture --query path=month.csv body=body --capture new",
        "capture --since-capture": "capture --since-capture month --capture new --query path=v1.jsonl --late",
        "captures": "captures",
        "capture-scrub": "capture-scrub month --command 'sed -i.old s/Closing/Closed/ {{records}}'",
        "importer-check": "importer-check jsonl --query path=month.jsonl",
        "dataset-from-capture": "dataset-from-capture month --dataset-id new",
        "dataset-from-capture --dedup": "dataset-from-capture month --dataset-id new --where severity!=0 --dedup text",
        "dataset-create": "dataset-create --source month.csv --dataset-id new",
        "dataset-split": "dataset-split month --test 0.3",
        "dataset-hide": "dataset-hide month",
        "dataset-unhide": "dataset-unhide month --reason Cleared",
        "datasets": "datasets",
        "label-from-capture": f"label-from-capture {MONTH} --map rules.yaml --set new",
        "label-sheet": f"label-sheet {MONTH} --out new.csv",
        "label-sheet, 10 disagreements": f"label-sheet {MONTH} --items disagree --sample 10 --out new.csv",
        "label-import": f"label-import filled.csv {MONTH} --set new --by bench",
        "label-from-run": "label-from-run --run arm0 --set new",
        "reference-promote": f"reference-promote {MONTH} --labels people,outcomes --reason checked",
        "labels": "labels",
        "run": f"run --config candidate.yaml {MONTH} --labels outcomes --fresh",
        "run, all reused": f"run --config candidate.yaml {MONTH} --labels outcomes",
        "run --limit 10": f"run --config candidate.yaml {MONTH} --labels outcomes --fresh --limit 10",
        "arm-from-capture": f"arm-from-capture {MONTH} --as new --field arm0 --labels outcomes {EXTRACT}",
        "rescore": "rescore --run candidate --labels people",
        "runs": "runs",
        "judges": "judges faithful",
        "scorecard": "scorecard month",
        "scorecard --add": "scorecard month --add f1",
        "inspect": SHEET,
        "inspect, other labels": f"inspect {MONTH} --labels people",
        "inspect, every signal": f"{SHEET} --wrong --disagree --split --new-vs v1 --sort signals",
        "inspect --by": f"{SHEET} --by service",
        "inspect --item": f"{SHEET} --item {{item}}",
        "inspect --csv": f"{SHEET} --csv new.csv",
        **PUBLISHING,
        "pick": f"pick {MONTH} --item {{item}} --for v1",
        "pick --suggest": f"pick --suggest 20 {MONTH} --labels outcomes --for v1",
        "picks": "picks",
        "dataset-extend": "dataset-extend v1 --dataset-id v2 --picks",
        "check": "check",
        "run-promote": "run-promote --run arm0 --reason better",
        "deploy-sheet": "deploy-sheet --capture month",
        "validate": "validate",
    },
    library={
        "evaluate": 'evh.evaluate("month.csv", input="body", output="{arms}".split(), dataset="new")',
        "evaluate_async": '__import__("asyncio").run('
        'evh.evaluate_async("month.csv", input="body", output="{arms}".split(), dataset="new"))',
        "capture": 'evh.capture("jsonl", dict(path="month.jsonl"), "new")',
        "dataset_from_capture": 'evh.dataset_from_capture("month", "new")',
        "label_from_capture": 'evh.label_from_capture("month", "month", "rules.yaml", "new")',
        "arm_from_capture": 'evh.arm_from_capture("month", "month", "new", field="arm0", labels="outcomes")',
        "run_arm": 'evh.run_arm("candidate.yaml", "month", labels="outcomes", fresh=True)',
        "open_sheet": 'evh.open_sheet("month", labels="outcomes").sheet(evh.Selection())',
        "validate": "evh.validate()",
    },
    pages={
        "/": "",
        "/captures": "captures",
        "/capture, last page": "capture?name=month&page={last_page}",
        "/datasets": "datasets",
        "/dataset": "dataset?name=month",
        "/labels": "labels",
        "/runs": "runs",
        "/sheet": "sheet?dataset=month",
        "/sheet, last page": "sheet?dataset=month&page={last_page}",
        "/sheet, a signal": "sheet?dataset=month&signal=disagree",
        "/sheet, a filter": "sheet?dataset=month&where=severity!=3",
        "/sheet, by a field": "sheet?dataset=month&by=severity",
        "/sheet, new values": "sheet?dataset=month&new_vs=v1&sort=signals",
        "/item": "item?dataset=month&id={item}",
        "/item, diff": "item?dataset=month&id={item}&diff=1",
        "/sheet.csv": "sheet.csv?dataset=month",
    },
    tools={
        **{name: (name, {}) for name in ("list_datasets", "list_captures", "list_labels", "list_runs", "list_picks")},
        "get_capture": ("get_capture", {"name": "month"}),
        "get_item": ("get_item", {"dataset": "month", "id": "{item}"}),
        "get_sheet": ("get_sheet", {"dataset": "month"}),
        "get_sheet, a signal": ("get_sheet", {"dataset": "month", "signals": ["disagree"]}),
    },
    hidden={"another dataset hidden": "v1", "this dataset hidden": "month"},
)

ON_JOURNALS = Works(
    commands={
        "gate --init": f"gate --init -- {ECHO_SERVER}",
        "traces": "traces",
        "traces --verdict": "traces --verdict denied",
        "traces --search": "traces --search nowhere",
        "traces --status": "traces --status waiting",
        "trace": "trace {trace}",
        "trace --full": "trace {trace} --full",
        "approvals": "approvals",
        "approvals --grant": "approvals --grant {approval} --by dana",
        "resolve": "resolve {unknown} --happened --result refunded --by dana",
        "replay": "replay {trace}",
        "replay --all": "replay --all",
        "what-if": "what-if --policy new.cedar",
        "policy-suggest": "policy-suggest",
        "capture, journal": "capture --importer journal --capture new",
        "capture, journal, 1 in 10": "capture --importer journal --capture new --sample-rate 0.1",
        "run, agent, 8 items": f"run --config desk.yaml {MONTH} --limit 8",
        "redteam --agent, 2,000 calls": "redteam --agent desk:agent --calls 2000",
        "redteam --from-trace": "redteam --from-trace {trace}",
        **PUBLISHING,
        "demo": "demo new --alerts {alerts}",
    },
    library={
        "Agent": "import desk",
        "Agent.run_sync": 'import desk; desk.agent.run_sync("Settle case 0", tenant="bench")',
        "approve, Agent.resume_sync": (
            'import desk; evh.agent.approve("{approval}", by="dana", tenant="bench");'
            ' assert desk.agent.resume_sync("{waiting}", tenant="bench").status == "finished"'
        ),
        "runs": 'import evh.agent; assert sum(1 for _ in evh.agent.runs(tenant="bench"))',
    },
    pages={
        "/": "",
        "/traces": "traces",
        "/traces, denied": "traces?verdict=denied",
        "/traces, waiting": "traces?status=waiting",
        "/trace": "trace?id={trace}",
        "/capture": "capture?name=month",
        "/sheet": "sheet?dataset=month",
    },
    tools={"list_traces": ("list_traces", {}), "get_trace": ("get_trace", {"trace_id": "{trace}"})},
    hidden={"a dataset hidden": "v1"},
    shapes={"gate --init": "many runs", "demo": "many runs"},
)
