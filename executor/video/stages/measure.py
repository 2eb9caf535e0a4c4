"""What a measure is: terms for the engines to sum, comparisons of cells, and columns from both."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from executor.video.demux.split import OVERLAP
from executor.video.engines.contract import Sums
from executor.video.engines.grid import Cells
from executor.video.engines.terms import Term
from executor.video.formats import Layout
from executor.video.stages.change import Change

Values = Any  # a NumPy array, with one for each picture


@frozen
class Pairs:
    """Consecutive pictures of one size. A comparison gives a value for each but the first."""

    cells: Cells
    change: Change


Comparison = Callable[[Pairs], Values]


@frozen
class Pictures:
    """Consecutive pictures of one recording. Their figures are in codes, at each one's depth."""

    width: Values
    height: Values
    scale: Values  # how many codes make one level of 8 bits
    sums: Mapping[Term, Sums]
    compared: Mapping[Comparison, Values]  # NaN with no picture of the same size before it

    @classmethod
    def of(
        cls,
        layout: Layout,
        count: int,
        sums: Mapping[Term, Sums],
        compared: Mapping[Comparison, Values],
    ) -> "Pictures":
        facts = (layout.width, layout.height, layout.scale)
        width, height, scale = (np.full(count, each) for each in facts)
        return cls(width, height, scale, sums, compared)

    def followed_by(self, later: "Pictures") -> "Pictures":
        """With only as many of these as a later row may depend on."""

        def joined(ours: Values, theirs: Values) -> Values:
            return np.concatenate([ours[-OVERLAP:], theirs])

        return Pictures(
            joined(self.width, later.width),
            joined(self.height, later.height),
            joined(self.scale, later.scale),
            {term: Sums(*map(joined, sums, later.sums[term])) for term, sums in self.sums.items()},
            {each: joined(values, later.compared[each]) for each, values in self.compared.items()},
        )

    def mean(self, term: Term) -> Values:
        return self.sums[term].values / self._pixels(term)

    def mean_square(self, term: Term) -> Values:
        return self.sums[term].squares / self._pixels(term)

    def variance(self, term: Term) -> Values:
        return np.maximum(self.mean_square(term) - self.mean(term) ** 2, 0)

    def _pixels(self, term: Term) -> Values:
        if not term.border:
            return self.width * self.height
        across, down = (np.maximum(side - 2 * term.border, 0) for side in (self.width, self.height))
        return np.maximum(across * down, 1)


def before(values: Values) -> Values:
    """Each picture's predecessor's, or the first's own. A row may reach OVERLAP pictures back."""
    return np.concatenate([values[:1], values[:-1]])


@frozen
class Column:
    name: str
    compute: Callable[[Pictures], Values]
    kind: type = np.float64


@frozen
class Measure:
    terms: Sequence[Term]  # all that its columns read
    columns: Sequence[Column]
    comparisons: Sequence[Comparison] = ()  # likewise
    order: float = np.inf  # of its columns in the table
