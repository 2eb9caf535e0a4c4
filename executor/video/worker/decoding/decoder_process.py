"""A decoder process: it opens the device, and its threads take jobs until the worker ends."""

import ctypes
import gc
import math
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue

import psutil

from executor.protocol.video_work import UnusableGpuError, WorkError
from executor.video.engines.contract import Device
from executor.video.engines.cpu.engine import CpuDevice
from executor.video.output.model.settings import PLUGIN, settings_of
from executor.video.output.storage.folder import Output
from executor.video.sources.storage import cause
from executor.video.stages.pipeline import columns_of
from executor.video.stages.plugins.calls import CallQueue
from executor.video.stages.plugins.loading import load_plugins
from executor.video.worker.decoding.decoder_thread import DecoderThread, Shared
from executor.video.worker.decoding.reader_handoff import ReaderHandoff, ReaderTurn
from executor.video.worker.decoding.readers import Downloads
from executor.video.worker.messages import (
    Decoded,
    DecodeJob,
    Done,
    Doomed,
    Downloading,
    Ready,
    Reply,
    Setup,
    Warned,
)
from executor.video.worker.sizing import MIB, Process

_DOWNLOADING_SECONDS = 0.2
_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def main(descriptor: int, parent: int) -> None:
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if hasattr(libc, "mallopt"):  # or glibc returns each picture's pages, and faults them in
            libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
            libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
    os.set_inheritable(descriptor, False)
    if os.getppid() == parent:
        with suppress(EOFError, OSError):
            _Server(Connection(descriptor)).serve()
    os._exit(0)


def _share_cores(cpus: float) -> None:
    """Or a model starts a thread for each core of the node, and they spin while decoders wait."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if cpus < (os.cpu_count() or 1):
        os.environ.setdefault("OMP_NUM_THREADS", str(math.ceil(cpus)))


def _memory_in_use() -> float:
    """In MiB. A driver's share differs between cards and versions, so it is measured."""
    return psutil.Process().memory_info().rss / MIB


class _Server:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._sending = threading.Lock()
        self._jobs: SimpleQueue[tuple[DecodeJob, ReaderTurn]] = SimpleQueue()
        self._noted_download = 0.0

    def _send(self, reply: Reply) -> None:
        with self._sending, suppress(OSError):
            self._connection.send(reply)

    def _note_download(self) -> None:
        """Or the worker would take a slow download for a decoder that hangs."""
        if (now := time.monotonic()) - self._noted_download > _DOWNLOADING_SECONDS:
            self._noted_download = now
            self._send(Downloading())

    def serve(self) -> None:
        gc.freeze()  # spares later collections the imported modules
        gc.enable()  # `supervisor` turned it off for the imports
        setup: Setup = self._connection.recv()
        _share_cores(setup.cpus)
        try:
            device = self._device(setup)
            if setup.code:
                setup.code.install()
            plugins = load_plugins(setup.spec.plugins, columns_of())
            output = Output(setup.spec.output, setup.run_id)
        except WorkError as error:
            self._send(Doomed(error))
            return
        by_part = {PLUGIN + name: plugin for name, plugin in plugins.items()}
        calls, downloads = CallQueue(), Downloads(self._note_download)
        shared = Shared(setup, device, output, by_part, calls, self._send, downloads)
        gc.freeze()  # and the GPU's, and the plugin's
        code = {name: plugin.code for name, plugin in plugins.items()}
        process = Process(device.decoder_engines, _memory_in_use(), "numba" in sys.modules)
        self._send(Ready(process, columns_of(settings_of(setup.spec, code)), code))
        threading.Thread(target=self._take_jobs, args=[shared], daemon=True).start()
        calls.serve()

    def _take_jobs(self, shared: Shared) -> None:
        """Ends the process when the worker has gone, whatever a plugin is doing."""
        handoff, threads = ReaderHandoff(), 0
        try:
            while True:
                job: DecodeJob = self._connection.recv()
                self._jobs.put((job, handoff.turn(job.unit)))
                if threads < job.sizing.threads:
                    threading.Thread(
                        target=self._run, args=[DecoderThread(shared)], daemon=True
                    ).start()
                    threads += 1
        except (EOFError, OSError):
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def _device(self, setup: Setup) -> Device:
        if setup.device != "cpu":
            try:
                from executor.video.engines.gpu import open_device

                return open_device()
            except UnusableGpuError as error:
                if setup.is_additional or (setup.device == "gpu" and not setup.spec.cpu_fallback):
                    raise
                if setup.device == "gpu" or Path("/dev/nvidiactl").exists():
                    self._send(Warned(f"decoding on the CPU, as the GPU is unusable: {error}"))
        return CpuDevice()

    def _run(self, thread: DecoderThread) -> None:
        """A commit waits for a disk or a server, so the thread decodes the next job meanwhile."""
        committer, committing = ThreadPoolExecutor(1), None
        while True:
            job, turn = self._jobs.get()
            with self._dooming(job):
                commit = thread.run(job, turn)
                if committing:
                    committing.result()
                self._send(Decoded(job.unit.id))
                committing = committer.submit(self._commit, job, commit)

    def _commit(self, job: DecodeJob, commit: Callable[[], None]) -> None:
        with self._dooming(job):
            commit()
            self._send(Done(job.unit.id))

    @contextmanager
    def _dooming(self, job: DecodeJob) -> Iterator[None]:
        try:
            yield
        except WorkError as error:
            self._send(Doomed(error))
        except BaseException as error:
            name = job.unit.input.entry.public
            self._send(Doomed(WorkError(f"{name}: {type(error).__name__}: {cause(error)}")))
