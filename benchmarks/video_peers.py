"""The Python peers of benchmarks/video.py, each written the fastest way that we know.

Usage: video_peers.py PEER THREADS OUTPUT CLIP...
All but `nvdec` write 224x224 RGB frames to OUTPUT. `nvdec` only decodes.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

SIDE = 224


def pyav(clip, threads, output):
    import av

    converter = av.video.reformatter.VideoReformatter()
    with av.open(clip) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
        for frame in container.decode(stream):
            output.write(converter.reformat(frame, SIDE, SIDE, "rgb24").to_ndarray().tobytes())


def opencv(clip, threads, output):
    import cv2

    capture = cv2.VideoCapture(clip, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads])
    while (frame := capture.read()[1]) is not None:
        output.write(cv2.cvtColor(cv2.resize(frame, (SIDE, SIDE)), cv2.COLOR_BGR2RGB))


def decord(clip, threads, output):
    from decord import VideoReader

    reader = VideoReader(clip, width=SIDE, height=SIDE, num_threads=threads)
    for _ in range(len(reader)):
        output.write(reader.next().asnumpy())


def nvdec(clips):
    """Bare NVDEC: one reused decoder for each engine, and nothing done with the frames."""
    import PyNvVideoCodec as nvc

    def decode(share):
        decoder = nvc.CreateDecoder(codec=nvc.cudaVideoCodec.H264, usedevicememory=True)
        for clip in share:
            for packet in nvc.CreateDemuxer(clip):
                decoder.Decode(packet)

    engines = nvc.GetDecoderCaps()["num_decoder_engines"]
    with ThreadPoolExecutor(engines) as pool:
        list(pool.map(decode, [clips[index::engines] for index in range(engines)]))


def main(peer, threads, path, *clips):
    if peer == "nvdec":
        nvdec(clips)
        return
    make = {"pyav": pyav, "opencv": opencv, "decord": decord}[peer]
    with open(path, "wb") as output:  # noqa: PTH123
        for clip in clips:
            make(clip, int(threads), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
