"""The flags that several commands take, each with its type and its help."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evh.cli.options import Several

# Naming what exists
DatasetName = Annotated[str | None, Parameter(help="The dataset. Default: the only one.")]
DatasetOfRun = Annotated[str | None, Parameter(help="The dataset. Default: the only one that has this run.")]
RunName = Annotated[str, Parameter(help="A run's id, or an arm for its latest run.")]
LabelsName = Annotated[str | None, Parameter(help="Another set to score against, this once. Default: the scorecard's.")]

# Reading a source
QueryWords = Annotated[Several, Parameter(help="A JSON object, @FILE, or KEY=VALUE words.")]
Encoding = Annotated[str | None, Parameter(help="The file's encoding, if it is not UTF-8, UTF-16 or Windows text.")]
Rows = Annotated[
    str | None,
    Parameter(help="Which rows, if there are several tables: a list's path in JSON, a sheet, or a dataset's split."),
]

# Making a dataset or a label set
NewDataset = Annotated[str, Parameter(help="The new dataset's name.")]
DatasetTags = Annotated[Several, Parameter(help="KEY=VALUE, kept with the dataset.")]
FieldSet = Annotated[Path | None, Parameter(help="A YAML file that declares the fields' types.")]
HideText = Annotated[bool, Parameter(help="Keep its text off the pages, MCP and exports.")]
SetName = Annotated[str, Parameter(name="--set", help="The new label set's name.")]

# Scoring and comparing
Extract = Annotated[
    list[str] | None,
    Parameter(
        consume_multiple=True,
        help="Regular expressions, tried in order. The first group of the last match is the answer, in labels too.",
    ),
]
Decision = Annotated[str | None, Parameter(help="The path to the part of a structured output that is the decision.")]
Margin = Annotated[
    float | None, Parameter(help="Call an arm no worse if it is shown to lose less than this: 0.02 is two points.")
]
ClusterBy = Annotated[str | None, Parameter(help="Treat the items that share this field's value as one.")]
RowLimit = Annotated[int, Parameter(help="How many rows to show.")]
MaxCost = Annotated[
    float | None, Parameter(help="The most that arms and judges may spend, in US dollars, counting calls in flight.")
]
