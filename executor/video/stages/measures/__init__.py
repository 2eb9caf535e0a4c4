"""The table's figures. Each module in this folder defines a `MEASURE`, and is found by that."""

import pkgutil
from importlib import import_module

from executor.video.stages.measure import Measure

MEASURES: list[Measure] = sorted(
    (import_module(f"{__name__}.{each.name}").MEASURE for each in pkgutil.iter_modules(__path__)),
    key=lambda measure: measure.order,
)
TERMS = tuple(dict.fromkeys(term for measure in MEASURES for term in measure.terms))
COMPARISONS = tuple(dict.fromkeys(each for measure in MEASURES for each in measure.comparisons))
