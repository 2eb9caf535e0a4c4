"""Finds the positions of rows that format 1 stored, from their packets alone."""

from collections.abc import Iterable
from fractions import Fraction

from executor.video.demux.timeline import Feed, MisplannedError
from executor.video.output.model.labels import Labels
from executor.video.output.model.settings import TIMES
from executor.video.output.model.units import Made, Need, Unit
from executor.video.output.piece_writer import PieceWriter
from executor.video.output.storage.folder import Output
from executor.video.stages.columns import position_columns


def lacks_only_positions(unit: Unit) -> bool:
    return unit.input.need is Need.PARTS and unit.input.parts.keys() == {TIMES}


def write_positions(
    output: Output, unit: Unit, feeds: Iterable[Feed], time_base: Fraction, labels: Labels
) -> tuple[int, list[Made]]:
    """Gives the number of rows. Raises MisplannedError if only decoding can tell the frames."""
    ticks: list[int] = []
    for feed in feeds:
        if feed.frames is None:
            raise MisplannedError
        ticks += [frame.position for frame in feed.frames if frame.kept and not frame.warm_up]
    if not ticks:
        return 0, []
    writer = PieceWriter(output, unit)
    try:
        writer.add(position_columns(ticks, time_base, labels), len(ticks))
        writer.finish()
        return len(ticks), writer.commit()
    finally:
        writer.discard()
