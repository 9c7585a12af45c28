"""Every command, in the order of the flow. A command's module is imported only when it runs."""

# Group -> (command, function under evh.cli, summary)
COMMANDS: dict[str, list[tuple[str, str, str]]] = {
    "Start here": [
        ("demo", "demo:demo", "Walk through a small synthetic project, offline."),
        ("eval", "evaluate:evaluate", "Score a file's outputs, or models' answers to it."),
    ],
    "Capture": [
        ("capture", "captures:capture", "Read production's records into a capture."),
        ("captures", "captures:captures", "List the captures."),
        ("capture-scrub", "captures:capture_scrub", "Run your scrubber over a capture."),
        ("importer-check", "captures:importer_check", "Test that an importer keeps its contract."),
    ],
    "Datasets": [
        ("dataset-from-capture", "datasets:dataset_from_capture", "Freeze a capture's records as a dataset."),
        ("dataset-create", "datasets:dataset_create", "Freeze ready rows or text files as a dataset."),
        ("dataset-split", "datasets:dataset_split", "Split a dataset for validation and test."),
        ("dataset-hide", "hiding:dataset_hide", "Keep a dataset's text off pages and MCP."),
        ("dataset-unhide", "hiding:dataset_unhide", "Show a hidden dataset's text again."),
        ("datasets", "datasets:datasets", "List the datasets."),
    ],
    "Labels": [
        ("label-from-capture", "labels:label_from_capture", "Label items by rules over their outcomes."),
        ("label-sheet", "labels:label_sheet", "Write a CSV for people to label."),
        ("label-import", "labels:label_import", "Read a labelled CSV back."),
        ("label-from-run", "labels:label_from_run", "Take a run's outputs as labels."),
        ("reference-promote", "labels:reference_promote", "Make a label set the reference."),
        ("labels", "labels:labels", "List the label sets and their agreement."),
    ],
    "Runs": [
        ("run", "runs:run", "Run an arm on a dataset."),
        ("arm-from-capture", "runs:arm_from_capture", "Make an arm of what production answered."),
        ("rescore", "runs:rescore", "Score a run again, without calling its arm."),
        ("judges", "judges:judges", "List the ready judges, or print one to copy."),
        ("runs", "runs:runs", "List the runs."),
    ],
    "Compare": [
        ("scorecard", "scorecard:scorecard", "Show or change what is measured on a dataset."),
        ("inspect", "sheet:inspect", "Show the sheet: items down, runs across."),
        ("catalog-serve", "pages:catalog_serve", "Serve the pages and the inspector."),
        ("catalog", "pages:catalog", "Write the pages as static files."),
        ("mcp", "pages:mcp", "Offer the same views as read-only MCP tools."),
        ("export", "pages:export", "Write the copy that a deployment serves."),
    ],
    "The next version": [
        ("pick", "picks:pick", "Set items aside for a later dataset."),
        ("picks", "picks:picks", "List the picks that wait."),
        ("dataset-extend", "picks:dataset_extend", "Make the next version from picks."),
    ],
    "Ship": [
        ("check", "check:check", "Gate CI on a committed baseline."),
        ("redteam", "redteam:redteam", "Attack the gate, or your own agent."),
        ("run-promote", "deploy:run_promote", "Mark the run that was chosen."),
        ("deploy-sheet", "deploy:deploy_sheet", "Check that production runs what was chosen."),
        ("validate", "validate:validate", "Check every hash and link in the project."),
    ],
    "Agents": [
        ("gate", "gate:gate", "Put MCP servers behind the gate."),
        ("traces", "agents:traces", "List agent runs, with cost."),
        ("trace", "agents:trace", "Show one agent run step by step."),
        ("approvals", "agents:approvals", "List, grant and refuse approvals."),
        ("resolve", "agents:resolve", "Settle a write whose outcome is unknown."),
        ("replay", "agents:replay", "Replay a run and report the first difference."),
        ("what-if", "agents:what_if", "Try a new policy on recorded calls."),
        ("policy-suggest", "agents:policy_suggest", "Draft the tightest policy that recorded calls pass."),
    ],
}
