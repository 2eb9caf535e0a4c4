"""The Python peers of benchmarks/video.py, each written the fastest way that we know.

Usage: video_peers.py PEER THREADS OUTPUT CLIP...
All but `nvdec` write 224x224 RGB frames to OUTPUT. `nvdec` only decodes, and prints its counts;
its THREADS are for each decoder engine of the card.
"""

import json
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


def nvdec(paths, per_engine):
    """NVIDIA's own demuxer and decoder, and nothing done with the frames."""
    import PyNvVideoCodec as nvc
    from cuda.bindings import driver

    engines = nvc.GetDecoderCaps()["num_decoder_engines"]
    threads = engines * per_engine
    driver.cuDevicePrimaryCtxSetFlags(0, driver.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC)
    _, context = driver.cuDevicePrimaryCtxRetain(0)

    def decode(share):
        driver.cuCtxSetCurrent(context)
        _, stream = driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        decoder = nvc.CreateDecoder(
            cudacontext=int(context), cudastream=int(stream), usedevicememory=True
        )
        return sum(len(decoder.Decode(each)) for path in share for each in nvc.CreateDemuxer(path))

    with ThreadPoolExecutor(threads) as pool:
        frames = sum(pool.map(decode, [paths[index::threads] for index in range(threads)]))
    print(json.dumps({"frames": frames, "engines": engines}))


def main(peer, threads, path, *clips):
    if peer == "nvdec":
        nvdec(clips, int(threads))
        return
    make = {"pyav": pyav, "opencv": opencv, "decord": decord}[peer]
    with open(path, "wb") as output:  # noqa: PTH123
        for clip in clips:
            make(clip, int(threads), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
