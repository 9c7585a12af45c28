provider: agent
agent: ../../triage.py:agent
instructions: ../../prompts/candidate.md
adapter: adapter.py
scorers:
  - name: mistakes
    type: cost
    path: disposition
    costs:  # what was right: {what was decided: its cost}
      escalate: {file: 5, dismiss: 10}
      file: {escalate: 1, dismiss: 3}
      dismiss: {file: 1, escalate: 2}
  - {name: right, type: match, path: disposition}
