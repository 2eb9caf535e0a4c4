"""Writes the packets of one or more recordings into one file, as they are."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av

from executor.video.demux.codecs.hevc import HevcInspector
from executor.video.demux.recording import Recording
from executor.video.demux.timeline import inspector_for
from executor.video.retrieval.clips.cutting import PAUSE, Group

_TICKS = 90_000  # in a second
# Matroska takes the codecs that MP4 does not, and AVI uncompressed pictures.
_FORMATS = {".mp4": "mp4", ".mkv": "matroska", ".avi": "avi"}


def kind_of(recording: Recording) -> object:
    """Recordings that agree in this can follow one another in a file. Ask before any packet."""
    source, inspector = recording.source, inspector_for(recording.source)
    header = inspector.length_size if inspector else source.extradata
    return source.codec, source.width, source.height, source.pixel_format, header, recording.view()


def suffix_for(recording: Recording) -> str:
    if recording.codec == "rawvideo":
        return ".avi"
    with av.open("/dev/null", "w", format="mp4") as container, suppress(ValueError):
        container.add_stream_from_template(recording.stream, opaque=True)
        return ".mp4"
    return ".mkv"


class ClipFile:
    def __init__(self, path: Path, first: Recording) -> None:
        name = _FORMATS[path.suffix]
        options = {"movflags": "+faststart"} if name == "mp4" else {}
        self._container = av.open(f"file:{path}", "w", format=name, options=options)
        self._stream = self._container.add_stream_from_template(first.stream, opaque=True)
        if name == "mp4":
            self._stream.time_base = Fraction(1, _TICKS)
        # In AVI the tag alone tells the pixel format, and Apple's players take HEVC only as hvc1.
        if (tag := first.source.codec_tag) and (name == "avi" or tag == "hvc1"):
            self._stream.codec_context.codec_tag = tag
        self._extradata: bytes | None = first.source.extradata
        self._dts: int | None = None
        self._delay = 0  # of showing after decoding
        self._is_at_joint = False
        self.seconds = 0.0  # at which its last frame ends

    def join(self) -> None:
        """The next group is another recording's."""
        self._is_at_joint = True

    def write(self, recording: Recording, group: Group, shift: float) -> None:
        """A frame is shown `shift` after its own seconds. Before 0 it is only decoded."""
        times = [round((each.seconds + shift) * _TICKS) for each in group]
        in_order = sorted(times)
        self._delay = max(self._delay, *(a - b for a, b in zip(in_order, times, strict=True)))
        for (coded, seconds), pts, slot in zip(group, times, in_order, strict=True):
            data = bytes(coded.packet)
            if coded.keyframe:
                data = self._as_keyframe(recording, data)
            dts = slot - self._delay
            self._dts = dts if self._dts is None else max(dts, self._dts + 1)
            duration = min(float(coded.duration * recording.time_base), PAUSE)
            packet = coded.holding(data).packet
            packet.stream, packet.time_base = self._stream, Fraction(1, _TICKS)
            packet.pts, packet.dts = max(pts, self._dts), self._dts
            packet.duration = round(duration * _TICKS)
            self._container.mux(packet)
            self.seconds = max(self.seconds, seconds + shift + duration)

    def _as_keyframe(self, recording: Recording, data: bytes) -> bytes:
        """The file has one header, so a recording with another brings its own in band."""
        source, inspector = recording.source, inspector_for(recording.source)
        if self._is_at_joint and isinstance(inspector, HevcInspector):
            data = inspector.as_broken_link(data) or data
        self._is_at_joint = False
        if inspector and source.extradata != self._extradata:
            self._extradata = None  # so that the first header is given again if it comes back
            return inspector.header_parameters() + data
        return data

    def close(self) -> None:
        self._container.close()
