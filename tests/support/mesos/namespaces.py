"""Keeps the namespaces and cgroups of one isolated node, for as long as its stdin is silent.

    namespaces.py LD_CACHE PATH...

It prints the pid of the node's init and its cgroups as JSON, or why this host allows no such node.
Each PATH can be reached there by every user. When init ends, the kernel ends the node's processes
and with them its mounts. It runs by path, so it imports only the standard library.

The node sees no process and no cgroup but its own, so Mesos can signal, freeze and limit no other.
"""

import ctypes
import errno
import fcntl
import json
import os
import select
import signal
import stat
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

CONTROLLERS = {"cpu", "cpuacct", "devices", "freezer", "memory"}
PREFIX = "framework-test-"
NEW_MOUNTS, NEW_CGROUPS, NEW_NAMES = 0x20000, 0x2000000, 0x4000000
NEW_IPC, NEW_PIDS = 0x8000000, 0x20000000
BIND, RECURSIVE, PRIVATE = 0x1000, 0x4000, 0x40000
DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
    "ptmx": (5, 2),
    "nvidiactl": (195, 255),
    "nvidia-uvm": (511, 0),
    "nvidia0": (195, 0),
    "nvidia1": (195, 1),
}

libc = ctypes.CDLL(None, use_errno=True)


def call(function, *arguments):
    if getattr(libc, function)(*arguments):
        number = ctypes.get_errno()
        raise OSError(number, f"{function}{arguments}: {os.strerror(number)}")


def mount(source, target, kind="", flags=0, options=""):
    names = map(os.fsencode, (source, target, kind))
    call("mount", *names, ctypes.c_ulong(flags), options.encode())


def cover(folder):
    mount("none", folder, "tmpfs", options="mode=755")


def own_cgroups():
    """This process's folder in each hierarchy that Mesos needs, by the hierarchy's controllers."""
    mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        wanted = CONTROLLERS.intersection(names.split(","))
        for _, _, _, root, point, *_, kind, _, options in mounts:
            if kind == "cgroup" and wanted.intersection(options.split(",")):
                found[names] = Path(point, os.path.relpath(path, root))
    return found


def obstacle():
    if os.geteuid():
        return "Mesos's isolators need root"
    if missing := CONTROLLERS.difference(*(names.split(",") for names in own_cgroups())):
        return f"Mesos needs cgroups v1, and this host has none for {', '.join(sorted(missing))}"
    return None


def lock(folder, flags=0):
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
    return descriptor


def make_cgroup(parent):
    """Below our own, whose limits so still hold. Those whose keeper was killed go first."""
    guard = lock(parent)
    for other in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            lock(other, fcntl.LOCK_NB)
            remove_cgroup(other)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    folder.chmod(0o755)
    lock(folder)
    os.close(guard)
    return folder


def remove_cgroup(top):
    for state in top.rglob("freezer.state"):  # a frozen process cannot die
        state.write_text("THAWED")
    for folder, _, _ in os.walk(top, topdown=False):
        Path(folder).rmdir()


def remove_when_empty(cgroups):
    deadline = time.monotonic() + 60
    while (left := [each for each in cgroups if each.exists()]) and time.monotonic() < deadline:
        for each in left:
            with suppress(OSError):
                remove_cgroup(each)
        time.sleep(0.02)
    return left


def make_devices():
    cover("/dev")
    for name, numbers in DEVICES.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(*numbers))
        Path("/dev", name).chmod(0o666)
    Path("/dev/fd").symlink_to("/proc/self/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        Path("/dev", name).symlink_to(f"fd/{number}")
    for name, kind in (("pts", "devpts"), ("shm", "tmpfs")):
        Path("/dev", name).mkdir()
        mount("none", f"/dev/{name}", kind)


def expose(path, descriptor):
    """Covers each folder above it that others may not enter, such as /root, and puts it back."""
    for parent in reversed(path.parents):
        parent.mkdir(exist_ok=True)
        if not parent.stat().st_mode & stat.S_IXOTH:
            cover(parent)
    if not path.exists():
        source = Path(f"/proc/self/fd/{descriptor}")
        path.mkdir() if source.is_dir() else path.touch()
        mount(source, path, flags=BIND | RECURSIVE)


def become_init(cgroups, ld_cache, paths):
    for folder in cgroups.values():
        (folder / "cgroup.procs").write_text("0")
    call("unshare", NEW_MOUNTS | NEW_CGROUPS | NEW_NAMES | NEW_IPC)
    mount("none", "/", flags=RECURSIVE | PRIVATE)
    mount("none", "/proc", "proc")
    mount(ld_cache, "/etc/ld.so.cache", flags=BIND)
    opened = {path: os.open(path, os.O_PATH) for path in sorted(map(Path, paths))}
    make_devices()
    for folder in ("/run", "/opt"):  # the isolator writes to one, and tests install to the other
        cover(folder)
    for path, descriptor in opened.items():
        expose(path, descriptor)
    # Mesos looks its hierarchies up among the mounts, so the host's must go, not be covered.
    call("umount2", b"/sys/fs/cgroup", 2)
    cover("/sys/fs/cgroup")
    for names in cgroups:
        Path("/sys/fs/cgroup", names).mkdir()
        mount("none", f"/sys/fs/cgroup/{names}", "cgroup", options=names)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def keep(cgroups, ld_cache, paths):
    for names, parent in own_cgroups().items():
        cgroups[names] = make_cgroup(parent)
    call("unshare", NEW_PIDS)
    if os.fork() == 0:
        try:
            pid = int(Path("/proc/self").readlink().name)  # as the host knows it
            become_init(cgroups, ld_cache, paths)
            tell(pid=pid, cgroups=list(map(str, cgroups.values())))
            select.select([sys.stdin], [], [])
        except OSError as error:
            tell_of(error)
        finally:
            os._exit(0)
    os.close(sys.stdout.fileno())
    select.select([sys.stdin], [], [])


def tell(**facts):
    print(json.dumps(facts), flush=True)


def tell_of(error):
    is_forbidden = error.errno in (errno.EPERM, errno.EACCES, errno.EROFS)
    tell(**{"obstacle" if is_forbidden else "error": f"cannot make an isolated node: {error}"})


if __name__ == "__main__":
    os.umask(0o022)
    made = {}
    try:
        keep(made, sys.argv[1], sys.argv[2:])
    except OSError as failure:
        tell_of(failure)
    finally:
        os._exit(len(remove_when_empty(made.values())))
