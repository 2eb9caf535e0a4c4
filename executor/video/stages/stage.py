"""The one interface of everything that makes columns or files from decoded pictures."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import ClassVar

from attrs import frozen
from numpy.typing import DTypeLike

from executor.protocol.video_spec import VideoSpec
from executor.video.demux.timeline import Frame
from executor.video.engines.contract import Engine, Request, Results
from executor.video.formats import Layout, Orientation
from executor.video.output.model.labels import Labels
from executor.video.output.model.settings import ROWS
from executor.video.output.model.units import Made, Unit
from executor.video.output.storage.folder import Output
from executor.video.output.tables import Columns
from executor.video.stages.plugins.calls import CallQueue
from executor.video.stages.plugins.loading import LoadedPlugin


@frozen
class Piece:
    """What is being decoded, and where its results go."""

    spec: VideoSpec
    output: Output
    unit: Unit
    time_base: Fraction
    labels: Labels
    view: Orientation
    decoder: str
    engine: Engine
    plugins: Mapping[str, LoadedPlugin]  # by part
    calls: CallQueue


@frozen
class Batch:
    frames: Sequence[Frame]
    layout: Layout
    results: Results
    columns: Columns  # of the table's own rows, as far as the stages before have made them


class Pending(ABC):
    """Columns that another thread is still making."""

    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def result(self) -> Columns:
        """Waits for them."""


class Stage:
    """One is made for each piece. It gets the piece's batches in order."""

    COLUMNS: ClassVar[Mapping[str, DTypeLike]] = {}  # as far as they are known before it has run
    WARMS_UP: ClassVar[bool] = False  # whether it also gets the frames before the piece's first row
    part = ROWS  # of the output, which its columns and files belong to

    @classmethod
    def for_piece(cls, piece: Piece) -> Sequence["Stage"]:
        """Every piece gets its rows, as they are cheap. Any other part may be there already."""
        return [cls(piece)] if cls.part in (ROWS, *piece.unit.input.parts) else []

    def __init__(self, piece: Piece) -> None:
        self.piece = piece

    def request(self, layout: Layout) -> Request:
        """What the engine must compute from each picture of this kind."""
        return Request()

    def add(self, batch: Batch) -> Columns | Pending:
        """Its columns for these frames. The batch's results are valid only during the call."""
        raise NotImplementedError

    def flush(self) -> None:
        """What is pending must not wait for more frames."""

    def commit(self) -> Sequence[Made]:
        """Publish its files, before the rows appear that name them. Called from any thread."""
        return []

    def discard(self) -> None:
        """Drop whatever was not committed."""
