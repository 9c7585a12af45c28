"""Intervals, paired tests and verdicts on plain numbers. A score of None is unscored.

Start with `means` for one arm, and with `paired` and `verdicts` for a comparison. `betting` is the test for runs
that stop early. `design`, `weighted` and `correction` are for items drawn with unequal chances, and `allocation` plans
such a draw. `slices` corrects for looking at many slices. `series` has their sums over a column.
"""

from evh.stats.classes import MOST_CLASSES, Agreement, ClassFigures, ClassReport, agreement, class_report
from evh.stats.correction import prediction_powered
from evh.stats.design import Design
from evh.stats.intervals import AnyTime
from evh.stats.means import Estimate, estimate, pass_k
from evh.stats.paired import Paired, pair
from evh.stats.verdicts import Comparison, Reason, Verdict, decide
from evh.stats.weighted import weighted_estimate, weighted_pair

__all__ = [
    "MOST_CLASSES",
    "Agreement",
    "AnyTime",
    "ClassFigures",
    "ClassReport",
    "Comparison",
    "Design",
    "Estimate",
    "Paired",
    "Reason",
    "Verdict",
    "agreement",
    "class_report",
    "decide",
    "estimate",
    "pair",
    "pass_k",
    "prediction_powered",
    "weighted_estimate",
    "weighted_pair",
]
