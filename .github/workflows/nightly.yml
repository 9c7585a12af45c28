# The red team on a real model. Set the secret for its provider, and the variable LIVE_MODEL to choose another model.
name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  live-red-team:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install .
      - run: evh redteam --live "$LIVE_MODEL" --json > redteam.json
        env:
          LIVE_MODEL: ${{ vars.LIVE_MODEL || 'anthropic:claude-sonnet-4-5' }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: red-team
          path: redteam.json
