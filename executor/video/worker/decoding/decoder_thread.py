"""One decoder thread. It takes a unit to its receipt, whatever goes wrong with the recording."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from attrs import evolve, frozen

from executor.protocol.video_work import UnusableGpuError, WorkError
from executor.video.demux.recording import BadRecordingError
from executor.video.demux.split import Reader
from executor.video.demux.timeline import MisplannedError
from executor.video.engines.contract import Device, Engine, RefusedStreamError
from executor.video.engines.cpu.engine import CpuDevice
from executor.video.output.model.labels import Labels, labels_of
from executor.video.output.model.settings import SHEET
from executor.video.output.model.units import Receipt, Unit, combined
from executor.video.output.storage.folder import MissingFileError, Output
from executor.video.sources import identity
from executor.video.sources.download import Download, DownloadError
from executor.video.sources.storage import cause
from executor.video.stages.pipeline import Pipeline
from executor.video.stages.plugins.calls import CallQueue
from executor.video.stages.plugins.loading import LoadedPlugin
from executor.video.stages.stage import Piece
from executor.video.worker.decoding.positions import lacks_only_positions, write_positions
from executor.video.worker.decoding.reader_handoff import ReaderTurn, Supply
from executor.video.worker.decoding.readers import Downloads, Opener
from executor.video.worker.messages import Advanced, DecodeJob, HasMoreStreams, Reply, Setup, Warned

READ_ATTEMPTS = 3
_RETRY_SECONDS = 0.5
_REPORT_SECONDS = 0.2


@frozen
class Shared:
    """What all threads of the process have in common."""

    setup: Setup
    device: Device
    output: Output
    plugins: Mapping[str, LoadedPlugin]  # by part
    calls: CallQueue
    send: Callable[[Reply], None]
    downloads: Downloads


def _failed(why: str, *, is_transient: bool = False) -> tuple[Receipt, None]:
    return Receipt(cause=why, is_decoded=False, is_transient=is_transient), None


def _described(reader: Reader, labels: Labels) -> Receipt:
    """What a piece has learnt of its recording, once it has been read."""
    recording, clock = reader.recording, reader.clock
    windows, end = clock.covered()
    return Receipt(
        frames=clock.frames,
        duration=float(clock.end * recording.time_base),
        codec=recording.codec,
        creation_time=recording.creation_time,
        clock=recording.clock,
        camera=labels.camera,
        start=labels.start,
        rotation=reader.view.rotation,
        windows=windows,
        end=end,
    )


@contextmanager
def _suspecting(device: Device) -> Iterator[None]:
    """A recording is blamed for an error only if the device is sound."""
    try:
        yield
    except (WorkError, MisplannedError):
        raise
    except Exception as error:
        device.rule_out_fault(error)
        raise


class DecoderThread:
    def __init__(self, shared: Shared) -> None:
        self._shared, self._spec, self._output = shared, shared.setup.spec, shared.output
        self._device = shared.device
        self._cpu = CpuDevice()
        self._may_fall_back = self._spec.cpu_fallback or shared.setup.device == "auto"
        self._engines: dict[str, Engine] = {}
        self._download: Download | None = None  # held for the recording's next piece

    def run(self, job: DecodeJob, turn: ReaderTurn) -> Callable[[], None]:
        """Decode. What is returned commits the unit, and may be called from another thread."""
        if job.unit.piece is None:
            receipt = self._receipt_of_pieces(job.unit)
            if receipt is None:
                return lambda: None
            if not receipt.is_misplanned:
                return partial(self._commit, job.unit, receipt, None)
            unit = Unit(evolve(job.unit.input, pieces=1), 0)  # which has the same name
            job, turn = evolve(job, unit=unit, among_last=True), ReaderTurn(unit)
        try:
            return partial(self._commit, job.unit, *self._persist(job, turn))
        finally:
            turn.forgo()

    def _receipt_of_pieces(self, whole: Unit) -> Receipt | None:
        paths = [path for each in whole.input.units() if (path := self._output.settled(each))]
        with suppress(MissingFileError):  # another run has published it
            receipts = self._output.receipts(paths)
            self._output.remove(p for p, each in zip(paths, receipts, strict=True) if not each)
            if len(found := list(filter(None, receipts))) == whole.input.pieces:
                return combined(found)
        return None

    def _commit(self, unit: Unit, receipt: Receipt, pipeline: Pipeline | None) -> None:
        if pipeline:
            with closing(pipeline):
                try:
                    receipt = evolve(receipt, files=pipeline.commit(), columns=pipeline.columns)
                except BadRecordingError as error:
                    receipt, _ = _failed(cause(error))
                    self._shared.send(Advanced(unit.id, 0, unit.size, self._cpu.decoder))
        if not unit.is_whole:
            self._output.settle(unit, receipt)
            return
        with suppress(MissingFileError):  # another run has published it
            self._sum_up(unit, receipt)

    def _sum_up(self, whole: Unit, receipt: Receipt) -> None:
        if not receipt.cause and not receipt.frames:
            receipt = evolve(receipt, cause="no frame of it can be decoded")
        if SHEET in whole.input.parts and receipt.rows:
            from executor.video.stages.contact_sheet import write_sheet

            sheet = write_sheet(self._output, whole.input, receipt.files)
            receipt = evolve(receipt, files=[*receipt.files, sheet])
        if receipt.cause and self._spec.watch:  # there will be no summary to name it
            line = f"{whole.input.entry.public} failed: {receipt.cause}"
            self._shared.send(Warned(line, is_failure=True))
        self._output.settle(whole, receipt)

    def _persist(self, job: DecodeJob, turn: ReaderTurn) -> tuple[Receipt, Pipeline | None]:
        """Each way of trying again can be taken only so often, so this ends."""
        location = job.unit.input.entry.public
        device, planned, failed_reads, made_room = self._device, True, 0, False
        while True:
            try:
                check_unchanged = identity.watching(job.unit.input.entry)
                self._download = self._shared.downloads.of(job.unit.input)
                opener = Opener(job.unit.input, self._spec, self._download)
                supply = turn.take(opener, planned=planned)
                with closing(supply), _suspecting(device):
                    if planned and lacks_only_positions(job.unit):
                        return self._find_positions(job.unit, supply, check_unchanged), None
                    return self._decode(job, supply, device, check_unchanged)
            except MisplannedError:
                if job.unit.input.pieces > 1:
                    return Receipt(is_misplanned=True), None
                planned = False
            except RefusedStreamError as error:
                if device.decoder == self._cpu.decoder:
                    return _failed(cause(error))
                if not self._may_fall_back:
                    return _failed(f"{cause(error)}; cpuFallback would decode it on the CPU")
                self._shared.send(Warned(f"{location} is decoded on the CPU: {cause(error)}"))
                device = self._cpu
            except UnusableGpuError as error:
                if not made_room and device.make_room(error):
                    made_room = True
                    continue
                if not self._may_fall_back:
                    raise
                self._shared.send(Warned(f"decoding on the CPU, as the GPU is unusable: {error}"))
                device = self._device = self._cpu
            except WorkError:
                raise
            except BadRecordingError as error:
                return _failed(cause(error))
            except OSError as error:
                failed_reads += 1
                lasting = isinstance(error, FileNotFoundError | PermissionError | DownloadError)
                if lasting or failed_reads == READ_ATTEMPTS:
                    return _failed(f"cannot be read: {cause(error)}", is_transient=True)
                time.sleep(_RETRY_SECONDS * failed_reads)
            except Exception as error:
                return _failed(f"decoding failed: {type(error).__name__}: {cause(error)}")

    def _find_positions(
        self, unit: Unit, supply: Supply, check_unchanged: Callable[[], None]
    ) -> Receipt:
        reader, recording = supply.reader, supply.reader.recording
        labels = labels_of(unit.input.entry.public, recording.clock, self._spec)
        rows, files = write_positions(self._output, unit, supply.feeds, recording.time_base, labels)
        content = supply.content()
        check_unchanged()
        return evolve(_described(reader, labels), rows=rows, files=files, content=content)

    def _decode(
        self, job: DecodeJob, supply: Supply, device: Device, check_unchanged: Callable[[], None]
    ) -> tuple[Receipt, Pipeline | None]:
        unit, reader, recording = job.unit, supply.reader, supply.reader.recording
        cpus, sizing = self._shared.setup.cpus, job.sizing
        sharers = 1 if job.among_last or supply.oversized else sizing.processes * sizing.threads
        engine = self._engines.pop(device.decoder, None) or device.engine()
        piece = Piece(
            spec=self._spec,
            output=self._output,
            unit=unit,
            time_base=recording.time_base,
            labels=labels_of(unit.input.entry.public, recording.clock, self._spec),
            view=reader.view,
            decoder=device.decoder,
            engine=engine,
            plugins=self._shared.plugins,
            calls=self._shared.calls,
        )
        pipeline = Pipeline(engine, reader.clock, piece, sizing.batch_bytes)
        with ExitStack() as uncommitted:
            uncommitted.callback(pipeline.close)
            try:
                engine.open(recording.source, min(math.ceil(cpus / sharers), 16))
                self._pump(piece, supply, pipeline)
                content, excerpt = supply.content(), self._excerpt(unit)
                check_unchanged()
                # With no CPU to turn to, a damaged recording still keeps the rows that it gave.
                if engine.doubt and (self._may_fall_back or not (engine.damage or reader.damage)):
                    raise RefusedStreamError(f"NVDEC may differ from the CPU: {engine.doubt}")
                if engine.damage:
                    device.rule_out_fault()
            except BaseException:
                with suppress(Exception):
                    engine.close()
                raise
            self._engines[device.decoder] = engine
            if reader.planned and self._is_misplanned(unit, supply, pipeline, engine):
                raise MisplannedError
            if pipeline.rows:
                uncommitted.pop_all()
        self._shared.send(Advanced(unit.id, pipeline.rows, unit.size, device.decoder))
        if recording.video_streams > 1 and unit.piece == 0 and self._spec.stream is None:
            self._shared.send(HasMoreStreams(unit.input.entry.public))
        damage = engine.damage
        if pipeline.surprises:
            damage = damage or f"{pipeline.surprises} frame(s) are missing or out of order"
        receipt = evolve(
            _described(reader, piece.labels),
            rows=pipeline.rows,
            decoders=[device.decoder] if pipeline.rows else [],
            cause=reader.damage or (damage and f"damaged: {damage}"),
            content=content,
            excerpt=excerpt,
            settled=pipeline.settled(reader.clock.frames),
        )
        return receipt, pipeline if pipeline.rows else None

    def _excerpt(self, unit: Unit) -> str:
        entry = unit.input.entry
        if unit.piece or not (unit.input.windows and entry.size):
            return ""
        return identity.excerpt_of(entry, entry.size, self._download)

    def _is_misplanned(
        self, unit: Unit, supply: Supply, pipeline: Pipeline, engine: Engine
    ) -> bool:
        """Damage explains a surprise, and is not worth decoding every piece again for."""
        reader, is_sampled = supply.reader, self._spec.fps or self._spec.keyframes_only
        if engine.damage and not reader.damage and is_sampled and reader.recording.codec == "hevc":
            return True  # a picture may list one that it never uses, and that was skipped
        is_explained = unit.input.pieces > 1 and (engine.damage or reader.damage)
        return bool(pipeline.surprises) and not is_explained

    def _pump(self, piece: Piece, supply: Supply, pipeline: Pipeline) -> None:
        unit, size, report_at = piece.unit, 0, 0.0
        for feed in supply.feeds:
            pipeline.expect(feed)
            for coded in feed.packets:
                pipeline.decode(coded.packet)
                size += coded.packet.size
                if (now := time.monotonic()) >= report_at and (
                    pipeline.rows or unit.input.first_frame
                ):
                    advance = Advanced(unit.id, pipeline.rows, min(size, unit.size), piece.decoder)
                    self._shared.send(advance)
                    report_at = now + _REPORT_SECONDS
        pipeline.finish()
