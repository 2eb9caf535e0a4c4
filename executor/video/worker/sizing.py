"""How many decoder processes and threads a worker runs, and how large their batches are. No I/O.

Amounts of memory are in MiB.
"""

from math import ceil, inf

from attrs import frozen

from executor.protocol.video_spec import Tensors, VideoSpec

MIB = 1 << 20
_MOST_CPU_THREADS = 8  # beyond this the GIL is the limit, so further cores go to FFmpeg's threads
_THREADS_PER_ENGINE = 2  # one decodes while the other reads a piece or writes its results
_ENGINES_PER_PROCESS = 2  # whose Python fits well within one GIL
_WORKER = 64  # the process that runs the others
_THREAD = 64  # a piece's packets, a decoder, and a row group
_COMPILER = 256  # Numba, which is imported when a kernel is first needed on a machine
_BATCHES_PER_THREAD = 2
_SMALLEST_BATCH, _LARGEST_BATCH = 2, 16


@frozen
class Process:
    """What a decoder process has found out by the time that it is ready."""

    decoder_engines: int | None  # of its card; None on the CPU
    memory: float  # that it takes before it has any work
    has_compiler: bool = False  # among that


@frozen
class Sizing:
    processes: int
    threads: int  # in each
    batch_bytes: int  # of the host's memory
    warning: str | None = None


def size(
    spec: VideoSpec, process: Process, cpus: float, mem: float | None, most_processes: float = inf
) -> Sizing:
    """Where memory is short, threads count for more than processes, and both than large batches."""
    engines = process.decoder_engines
    wanted = _THREADS_PER_ENGINE * engines if engines else min(ceil(cpus), _MOST_CPU_THREADS)
    # A plugin's model is loaded once, and called by one thread at a time.
    processes = 1 if spec.plugins else ceil((engines or 1) / _ENGINES_PER_PROCESS)
    processes = int(max(1, min(processes, ceil(cpus), most_processes)))
    most = processes
    for_plugins = 0 if engines else _plugin_batches(spec)
    own = _THREAD + _BATCHES_PER_THREAD * for_plugins
    thread = own + _BATCHES_PER_THREAD * max(_SMALLEST_BATCH, _tensor(spec))

    fixed = _WORKER + (0 if process.has_compiler else _COMPILER)

    def spare(count: int) -> float:
        return (inf if mem is None else mem) - fixed - count * process.memory

    while processes > 1 and spare(processes) < processes * ceil(wanted / processes) * thread:
        processes -= 1
    threads = int(max(1, min(ceil(wanted / processes), spare(processes) / thread)))
    batch = (spare(processes) / (processes * threads) - own) / _BATCHES_PER_THREAD
    batch = min(max(batch, _SMALLEST_BATCH), _LARGEST_BATCH)
    warning = None
    if processes < most or processes * threads < (engines or wanted) or spare(1) < thread:
        enough = ceil(fixed + most * (process.memory + ceil(wanted / most) * thread))
        whole = f"this card's {engines} decoder engines" if engines else f"{wanted} core(s)"
        warning = f"mem {mem:g} is too little to keep {whole} busy; {enough} would do"
    return Sizing(processes, threads, int(batch * MIB), warning)


def _plugin_batches(spec: VideoSpec) -> float:
    """One of each plugin's, on the CPU. A whole picture is taken to be of 1920x1080."""
    total = 0
    for plugin in spec.plugins.values():
        tensors = plugin.tensors or spec.tensors or Tensors((1920, 1080))
        total += (plugin.batch_size or 1) * tensors.bytes_each
    return total / MIB


def _tensor(spec: VideoSpec) -> float:
    """A batch holds at least one."""
    return spec.tensors.bytes_each / MIB if spec.tensors else 0
