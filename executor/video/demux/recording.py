"""Opens a recording and gives the packets of one of its video streams."""

import io
import itertools
import struct
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, cast

import av
from attrs import define
from av.container import InputContainer
from av.index import IndexEntry

from executor.video.demux.codecs.h264 import H264Inspector
from executor.video.demux.container_clock import DHAV, clock_of, is_put_forward
from executor.video.demux.damage import DamageCheck, fraction, may_jump
from executor.video.demux.ffmpeg_log import LogListener
from executor.video.demux.wild_times import without_wild_times
from executor.video.formats import FULL_RANGE, Orientation, Source
from executor.video.sources.live import IS_LIVE, IS_PLAYLIST

_NO_PROBE = {"skip_frame": "all", "probesize": "32"}
_BLANK = _NO_PROBE | {"fflags": "+noparse"}
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg would draw these as pictures
_BACK_SECONDS, _AHEAD_SECONDS = 0.1, 10  # at a jump beyond these, FFmpeg too splices the time line
_BLOCK = 1 << 20
_OWN_ZEROS = 16  # at the end of a picture's bytes; with more, it was never written in full
_RAW: Any = av.format.Flags.no_timestamps.value
# Unless told, PyAV 18 refuses a file with a tag that is not UTF-8. Later ones have no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}


class BadRecordingError(Exception):
    """Nothing can be had from this recording. The message is the cause."""


@define
class Coded:
    """A packet, with what the container says about its frame."""

    packet: "av.Packet[Any]"
    stamp: int  # its number in decoding order, which it and its picture carry as their pts
    pts: int | None
    duration: int
    keyframe: bool
    hidden: bool  # by an edit list
    position: int  # in the file, in bytes; never decreases
    may_be_late: bool = False  # its pts, as the container's seem to be in decoding order

    def holding(self, data: bytes) -> "Coded":
        """The same frame, in a packet of these bytes."""
        packet: av.Packet[Any] = av.Packet(len(data))
        packet.update(data)
        packet.pts, packet.is_keyframe = self.stamp, self.keyframe
        facts = (self.stamp, self.pts, self.duration, self.keyframe, self.hidden, self.position)
        return Coded(packet, *facts, self.may_be_late)


class Recording:
    damage: str | None = None

    def __init__(
        self, file: str | IO[bytes], *, stream: int = 0, quick: bool = False, is_blank: bool = False
    ) -> None:
        """`quick` trusts an MP4 header over decoding its first pictures, as FFmpeg would to learn
        their format and order. For a clip of a second or two, that is a tenth of the work.
        A file that `is_blank` has an index, and zeros for its packets.
        """
        self.file, self._log = file, LogListener()
        self._input = file if isinstance(file, str) else _Patient(file)
        with self._log:  # probing reads the first packets
            self._container = self._open(_BLANK if is_blank else _NO_PROBE if quick else {})
            if quick and (stream or not _describes_itself(self._container)):
                self._container.close()
                self._container = self._open({})
        if self._container.format.name.startswith("mov"):
            self._log.errors.clear()  # of its header's tags and chapters; the index has the rest
        if self._container.format.name == "hls" and not self._container.duration:
            self._container.close()
            raise BadRecordingError(f"it {IS_LIVE}")
        self._stream = self._video_stream(stream)
        context = self._stream.codec_context
        self.codec: str = context.codec.canonical_name
        self.time_base = fraction(self._stream.time_base) or Fraction(1, 90000)
        tags = {**self._stream.metadata, **self._container.metadata}
        self.creation_time = tags.get("creation_time")
        began = self._container.start_time
        start = None if began is None else Fraction(began, av.time_base)
        self.start = None if start is None else round(start / self.time_base)  # position 0's pts
        self.clock = clock_of(self._container.format.name, start, tags)
        # Any longer step from one frame to the next is a pause, which `time` leaves out.
        is_joinable = may_jump(self._container)
        self.longest_step = int(_AHEAD_SECONDS / self.time_base) if is_joinable else None
        self.source = Source(
            codec=context.name,
            extradata=bytes(context.extradata or b""),
            width=context.width,
            height=context.height,
            pixel_format=context.pix_fmt or "",
            matrix=context.colorspace,
            full_range=context.color_range == FULL_RANGE,
            reorder_depth=context.reorder_depth,
            codec_tag=_codec_tag(context),
            bits_per_coded_sample=context.bits_per_coded_sample,
        )
        for other in self._container.streams if is_blank else ():
            if other is not self._stream:
                other.discard = av.stream.Discard.all
        packets = without_wild_times(self._read(), round(1 / self.time_base))
        self._packets = self._spliced(packets) if is_joinable else packets

    @property
    def index_entries(self) -> Iterable[IndexEntry]:
        return self._stream.index_entries

    @property
    def seconds(self) -> float:
        """As the header has it, or 0."""
        return (self._container.duration or 0) / av.time_base

    @property
    def states_its_length(self) -> bool:
        """In other formats, `seconds` is an estimate."""
        return self._container.format.name.startswith(("mov", "matroska"))

    def _open(self, options: dict[str, str]) -> InputContainer:
        # The prefix keeps a colon in a name from naming a protocol. The whitelist keeps a playlist
        # in disguise from opening addresses of its own.
        file = self._input
        if not isinstance(file, str):
            file.seek(0)
        try:
            container: InputContainer = av.open(
                f"file:{file}" if isinstance(file, str) else file,
                "r",
                options=options,
                container_options={"protocol_whitelist": "file" if isinstance(file, str) else "-"},
                buffer_size=1 << 18,
                **_ANY_TAGS,
            )
        except av.FFmpegError as error:
            self._check_input()
            if isinstance(error, OSError):
                raise
            raise BadRecordingError(_why_unreadable(self.file)) from error
        self._check_input()
        return container

    def _check_input(self) -> None:
        if not isinstance(self._input, str) and self._input.error:
            raise self._input.error

    def _video_stream(self, number: int) -> av.VideoStream:
        cover = av.stream.Disposition.attached_pic
        streams = [each for each in self._container.streams.video if not each.disposition & cover]
        if not streams or self._container.format.name in _TEXT_FORMATS:
            raise BadRecordingError("not a video: it has no video stream")
        if number >= len(streams):
            raise BadRecordingError(
                f"it has no video stream {number}: they count from 0, and it has {len(streams)}"
            )
        if streams[number].codec_context is None:
            raise BadRecordingError("there is no decoder for its video codec")
        self.video_streams = len(streams)
        self._stream_number = number
        return streams[number]

    def packets(self) -> Iterator[Coded]:
        """In decoding order, once only. `damage` is known when they run out."""
        return self._packets

    @property
    def stream(self) -> av.VideoStream:
        return self._stream

    @property
    def first_pts(self) -> int:
        """Of the first frame, as the header has it."""
        return self._stream.start_time or 0

    def seek(self, pts: int) -> bool:
        """Says whether it can. Then `packets` starts near there, and looks for no damage."""
        if self._container.format.flags & _RAW:
            return False
        for stream in self._container.streams:
            if stream is not self._stream:
                stream.discard = av.stream.Discard.all
        try:
            self._container.seek(pts, stream=self._stream)
        except av.FFmpegError:
            self._check_input()
            return False
        self._packets = self._as_stored()
        return True

    def _usual_duration(self) -> int:
        return round(1 / ((fraction(self._stream.guessed_rate) or 25) * self.time_base)) or 1

    def _as_stored(self) -> Iterator[Coded]:
        usual = self._usual_duration()
        with suppress(av.FFmpegError):
            for stamp, packet in enumerate(self._container.demux(self._stream)):
                self._check_input()
                if packet.size:
                    pts = packet.dts if packet.pts is None and self.codec == "h264" else packet.pts
                    packet.pts = stamp
                    flags = packet.is_keyframe, packet.is_discard
                    yield Coded(packet, stamp, pts, packet.duration or usual, *flags, 0)
        self._check_input()

    def view(self) -> Orientation:
        """How to show the pictures. Call it before `packets`."""
        # PyAV gives the display matrix only on a frame from the stream's own decoder.
        seen = []
        frames: list[av.VideoFrame] = []
        context = self._stream.codec_context
        context.thread_count, context.options = 1, {"ec": "0"}
        for coded in itertools.islice(self._packets, 1000):
            seen.append(coded)
            if coded.keyframe or len(seen) == 1:
                whole = bytes(coded.packet)
                stub = H264Inspector(self.source).stub(whole) if self.codec == "h264" else b""
                frames = _decoded(context, stub) or _decoded(context, whole)
            if frames:
                break
        self._packets = itertools.chain(seen, self._packets)
        aspect = float(self._stream.sample_aspect_ratio or context.sample_aspect_ratio or 1)
        matrix = frames[0].side_data.get("DISPLAYMATRIX") if frames else None
        a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
        if abs(b) + abs(c) > abs(a) + abs(d):  # shown x is c * y, and shown y is b * x
            return Orientation(
                flip_rows=c < 0, flip_columns=b < 0, transposed=True, sample_aspect=aspect
            )
        return Orientation(flip_rows=d < 0, flip_columns=a < 0, sample_aspect=aspect)

    def _read(self) -> Iterator[Coded]:
        check = DamageCheck(self._container, self._stream, self._tail)
        usual = self._usual_duration()
        has_pts, has_durations = False, self._container.format.name != DHAV  # which says 1 ms
        for stamp, packet in enumerate(self._checked(check)):
            pts, dts = packet.pts, packet.dts
            duration = (has_durations and packet.duration) or usual
            has_pts = has_pts or pts is not None
            if not has_pts and self.codec == "h264":
                pts = dts
            packet.pts = stamp
            yield Coded(
                packet, stamp, pts, duration, packet.is_keyframe, packet.is_discard, check.position
            )

    def _spliced(self, packets: Iterable[Coded]) -> Iterator[Coded]:
        """Time goes on where the stamps start again, or where a wall clock is put forward."""
        unit, is_wall_clock = self.time_base, self._container.format.name == DHAV
        back, ahead = int(_BACK_SECONDS / unit), int(_AHEAD_SECONDS / unit)
        shift = last = 0
        expected: int | None = None  # the next dts
        for coded in packets:
            dts = coded.packet.dts
            if dts is not None and coded.pts is not None and abs(coded.pts - dts) > ahead:
                dts = expected  # one of the two was wild
            if dts is not None:
                if expected is not None and (
                    dts < expected - back - last
                    or (is_wall_clock and is_put_forward(expected * unit, dts * unit))
                ):
                    shift += expected - dts
                expected, last = dts + coded.duration, coded.duration
            if coded.pts is not None:
                coded.pts += shift
            yield coded

    def _tail(self, size: int) -> bytes:
        with _binary(self.file) as file:
            file.seek(max(file.seek(0, io.SEEK_END) - size, 0))
            return file.read(size)

    def _checked(self, check: DamageCheck) -> "Iterator[av.Packet[Any]]":
        """The video stream's packets as they are stored."""
        name, index = self._container.format.name, self._stream.index
        last: dict[int, av.Packet[Any]] = {}  # of each stream
        try:
            for packet in self._demuxed(check):
                check.note(packet)
                last[packet.stream_index] = packet
                if packet.stream_index == index:
                    yield packet
        except av.FFmpegError as error:
            self._check_input()
            if isinstance(error, OSError):
                raise
            check.damage = f"unreadable after {check.count} packets ({error.strerror})"
        if check.count == 1 and (name == "image2" or name.endswith("_pipe")):
            raise BadRecordingError("not a video: it is a still image")
        check.conclude()
        # A raw stream has no container. What speaks under its name is a decoder that probed it.
        logged = None if self._container.format.flags & _RAW else self._log.errors.get(name)
        damage = check.damage or (logged and f"damaged: the demuxer says: {logged}")
        self.damage = None if damage and self._is_only_padded(check, last) else damage

    def _demuxed(self, check: DamageCheck) -> "Iterator[av.Packet[Any]]":
        packets = self._container.demux()
        while True:
            try:
                with self._log:  # not across a yield, as the next thread to read may be another
                    packet = next(packets, None)
            except av.error.BlockingIOError:
                if self._container.format.name != "mpegts":
                    raise
                # It has searched 64 KiB for a packet, and goes on from there if asked again.
                check.damage = check.damage or f"damaged: a gap after {check.count} packets"
                packets = self._container.demux()
                continue
            self._check_input()
            if packet is None:
                return
            if packet.size:
                yield packet

    def _is_only_padded(self, check: DamageCheck, last: "dict[int, av.Packet[Any]]") -> bool:
        """Whether it is sound without the zeros that a recorder which preallocates leaves behind.

        Demuxers complain of those as of any damage, and few say where, so it is read again.
        """
        if isinstance(self.file, _Head) or not check.count:
            return False
        # The first zeros may belong to a packet, or to a number that follows it.
        own = {index: each.size - len(bytes(each).rstrip(b"\0")) for index, each in last.items()}
        if own[self._stream.index] > _OWN_ZEROS:
            del own[self._stream.index]
        with _binary(self.file) as file:
            size, end = file.seek(0, io.SEEK_END), _start_of_zeros(file)
            ends = (end + kept for kept in sorted({0, 1, *own.values()}) if end + kept < size)
            return any(
                _is_sound(_Head(file, each), self._stream_number, check.count) for each in ends
            )

    def close(self) -> None:
        """PyAV's objects refer to each other, so they would wait for the garbage collector."""
        self._container.close()
        self._packets = iter(())
        self.__dict__.pop("_stream", None)


class _Patient:
    """Keeps a failure to read from FFmpeg, which would try again, or take it for damage."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell
        self.error: Exception | None = None

    def read(self, size: int) -> bytes:
        try:
            return b"" if self.error else self._file.read(size)
        except Exception as error:
            self.error = error
            return b""


class _Head(io.RawIOBase):
    """The first `size` bytes of a file."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self.file, self._size = file, size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            return self.file.seek(self._size + offset)
        return self.file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self.file.tell(), 0)
        return self.file.read(left if size < 0 else min(size, left))


def _is_sound(head: _Head, stream: int, packets: int) -> bool:
    file = cast(IO[bytes], head)
    with suppress(BadRecordingError), closing(Recording(file, stream=stream)) as recording:
        return sum(1 for _ in recording.packets()) == packets and not recording.damage
    return False


def _start_of_zeros(file: IO[bytes]) -> int:
    """Of those that end the file."""
    end = file.seek(0, io.SEEK_END)
    while end:
        start = file.seek(max(end - _BLOCK, 0))
        if content := file.read(end - start).rstrip(b"\0"):
            return start + len(content)
        end = start
    return 0


def _binary(file: str | IO[bytes]) -> AbstractContextManager[IO[bytes]]:
    return Path(file).open("rb") if isinstance(file, str) else nullcontext(file)


def _describes_itself(container: InputContainer) -> bool:
    streams = container.streams.video if container.format.name.startswith("mov") else ()
    context = streams[0].codec_context if streams else None
    if container.start_time != 0 and len(container.streams) > 1:  # another may start sooner
        return False
    return context is not None and context.name == "h264" and len(context.extradata or b"") > 8


def _decoded(context: av.VideoCodecContext, data: bytes) -> list[av.VideoFrame]:
    frames = []
    if data:
        with suppress(av.FFmpegError):
            frames = context.decode(av.Packet(data)) or context.decode(None)
        context.flush_buffers()
    return frames


def _codec_tag(context: av.VideoCodecContext) -> str:
    try:
        return context.codec_tag
    except UnicodeDecodeError:
        return ""


def _why_unreadable(file: str | IO[bytes]) -> str:
    with _binary(file) as opened:
        opened.seek(0)
        head = opened.read(12)
    if not head:
        return "the file is empty"
    if head.startswith(b"#EXTM3U"):
        return f"it {IS_PLAYLIST}"
    if head[4:8] == b"ftyp":
        return "truncated or damaged: an MP4 file without a readable index (moov atom)"
    return "not a video, or its header is damaged"
