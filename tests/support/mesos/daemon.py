"""Starts the master, an agent or the containerizer's launcher inside libmesos, through ctypes.

    daemon.py LIBRARY master PORT WORK_DIR
    daemon.py LIBRARY agent PORT WORK_DIR MASTER COUNT
    daemon.py LIBRARY containerizer launch|network-cni-setup ...

Mesos's flags come from the environment, as MESOS_<FLAG>, and the libraries for TLS as
OPENSSL_LIBRARIES. The addresses and layouts here hold for exactly the file that `library` checks.
It runs by path, so it imports only the standard library.
"""

import ctypes
import json
import os
import signal
import struct
import sys
from pathlib import Path

STRING = "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
PROCESS_INITIALIZE = f"_ZN7process10initializeERK6OptionI{STRING}ES9_S9_"
VERSION_PROCESS = "_ZN5mesos8internal14VersionProcessC1Ev"
SPAWN = "_ZN7process5spawnEPNS_11ProcessBaseEb"
TERMINATE = "_ZN7process9terminateERKNS_4UPIDEb"
WAIT = "_ZN7process4waitERKNS_4UPIDERK8Duration"
LOCAL_FLAGS = "_ZN5mesos8internal5local5FlagsC1Ev"
LOCAL_LAUNCH = "_ZN5mesos8internal5local6launchERKNS1_5FlagsEPNS_9allocator9AllocatorE"
LOCAL_LAUNCH_ADDRESS = 0x2437D30
LOCAL_DETECTOR_ADDRESS = 0x4CEC1B8
UPID_FROM_TEXT = "_ZN7process4UPIDC1EPKc"
APPOINT = "_ZN5mesos6master8detector24StandaloneMasterDetector7appointERKN7process4UPIDE"
SUBCOMMANDS = {
    "launch": "_ZN5mesos8internal5slave24MesosContainerizerLaunch",
    "network-cni-setup": "_ZN5mesos8internal5slave23NetworkCniIsolatorSetup",
}
LAUNCH_INFO = "MESOS_CONTAINERIZER_LAUNCH_INFO"
FLAGS_LOAD = f"_ZN5flags9FlagsBase4loadERK6OptionI{STRING}EiPKPKcbb"
SYSRQ = "/proc/sysrq-trigger"
PR_SET_PDEATHSIG = 1

libc = ctypes.CDLL(None)
libc.calloc.restype = libc.strdup.restype = ctypes.c_void_p


def allocate(size=4096):
    return libc.calloc(1, size)


def virtual_base(at):
    """The address of a C++ object's one virtual base."""
    vtable = ctypes.c_void_p.from_address(at).value
    return at + ctypes.c_ssize_t.from_address(vtable - 24).value


def write_string(at, text):
    """A libstdc++ std::string: pointer, length, capacity."""
    data = text.encode()
    ctypes.memmove(at, struct.pack("<QQQ", libc.strdup(data), len(data), len(data)), 24)


def optional_string(text):
    at = allocate(64)
    ctypes.c_int.from_address(at).value = text is None
    if text is not None:
        write_string(at + 8, text)
    return at


def prepare_launch(info):
    """In Mesos's local mode an executor would write to the agent's own log."""
    variables = {each["name"]: each.get("value") for each in info["environment"]["variables"]}
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        log = Path(variables["MESOS_DIRECTORY"], name)
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), descriptor)
    if not Path(SYSRQ).exists():  # Mesos takes every kernel to have it, and makes it read-only
        info["mounts"] = [m for m in info.get("mounts", []) if not m["target"].endswith(SYSRQ)]
    return info


class Mesos:
    def __init__(self, library):
        self.path = library

    def master(self, port, work_dir):
        self._launch("master", port, work_dir, agents=0)
        self._serve()

    def agent(self, port, work_dir, master, count):
        """Mesos's local mode always brings a master: stop it, and point the agent at ours."""
        self._launch("slave(1)", port, work_dir, int(count))
        base = ctypes.cast(self.library[LOCAL_LAUNCH], ctypes.c_void_p).value - LOCAL_LAUNCH_ADDRESS
        detector = ctypes.c_void_p.from_address(base + LOCAL_DETECTOR_ADDRESS).value
        private_master = self._process_id(f"master@127.0.0.1:{port}")
        self._call(TERMINATE, private_master, 1)
        nanoseconds = ctypes.c_int64(10 * 10**9)
        self._call(WAIT, private_master, ctypes.addressof(nanoseconds))
        leader = self._process_id(f"master@{master}")
        self._call(APPOINT, detector, leader)
        # With no ZooKeeper to say that the master has restarted, SIGHUP does.
        signal.signal(signal.SIGHUP, lambda *_: self._call(APPOINT, detector, leader))
        self._serve()

    def containerizer(self, name, *arguments):
        """`mesos-containerizer`, whose `launch` prepares a container and becomes its program."""
        if LAUNCH_INFO in os.environ:
            info = prepare_launch(json.loads(os.environ[LAUNCH_INFO]))
            os.environ[LAUNCH_INFO] = json.dumps(info)
        self.library = ctypes.CDLL(self.path)
        subcommand = allocate()
        flags = subcommand + 0xE0
        self._call(f"{SUBCOMMANDS[name]}5FlagsC1Ev", flags)
        argv = (ctypes.c_char_p * (len(arguments) + 2))(*map(str.encode, (name, *arguments)))
        given = (optional_string("MESOS_CONTAINERIZER_"), len(argv) - 1, ctypes.addressof(argv))
        self._call(FLAGS_LOAD, allocate(), virtual_base(flags), *given, 0, 0)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os._exit(self._call(f"{SUBCOMMANDS[name]}7executeEv", subcommand))

    def _launch(self, delegate, port, work_dir, agents):
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        os.environ.update(LIBPROCESS_IP="127.0.0.1", LIBPROCESS_PORT=port, GLOG_logtostderr="1")
        os.environ.setdefault("LIBPROCESS_NUM_WORKER_THREADS", "8")
        for path in json.loads(os.environ.get("OPENSSL_LIBRARIES", "[]")):
            ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        self.library = ctypes.CDLL(self.path)
        self._call(PROCESS_INITIALIZE, *map(optional_string, (delegate, None, None)))
        version = allocate()
        self._call(VERSION_PROCESS, version)
        self._call(SPAWN, allocate(), virtual_base(version), 0)
        flags = allocate()
        self._call(LOCAL_FLAGS, flags)
        write_string(flags + 8, work_dir)
        ctypes.c_int.from_address(flags + 40).value = agents
        self._call(LOCAL_LAUNCH, allocate(), flags, 0)

    def _serve(self):
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        while True:
            signal.pause()

    def _process_id(self, text):
        at = allocate()
        self._call(UPID_FROM_TEXT, at, libc.strdup(text.encode()))
        return at

    def _call(self, symbol, *words):
        return self.library[symbol](*map(ctypes.c_void_p, words))


if __name__ == "__main__":
    getattr(Mesos(sys.argv[1]), sys.argv[2])(*sys.argv[3:])
