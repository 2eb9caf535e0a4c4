"""Which user of this machine is at the other end of a TCP connection. The kernel knows."""

import socket
import struct
from pathlib import Path

Endpoint = tuple[bytes, int]  # a packed address, and a port

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
EVERY_STATE, NO_COOKIE = 2**32 - 1, b"\xff" * 8
_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_ENDS = struct.Struct("!HH16s16s")  # the start of inet_diag_sockid
_REPLY = struct.Struct("=4x4s44x12xII")  # of inet_diag_msg: the two ports, the uid and the inode


def uid_at_other_end(connection: socket.socket) -> int | None:
    """None if that end is on another machine or in another network namespace, or is closed.

    A closed socket lingers with the uid 0, and only its lack of an inode tells it from root's.
    """
    family = connection.family
    try:
        theirs, ours = (
            (socket.inet_pton(family, host.partition("%")[0]), port)
            for host, port, *_ in (connection.getpeername(), connection.getsockname())
        )
        try:
            uid, inode = ask_netlink(family, theirs, ours)
        except OSError:
            uid, inode = search_proc(theirs, ours)
    except OSError:
        return None
    return uid if inode else None


def ask_netlink(family: int, own: Endpoint, peer: Endpoint) -> tuple[int, int]:
    """The uid and the inode of the socket at `own`. Raises OSError, also if there is none."""
    ends = _ENDS.pack(own[1], peer[1], own[0], peer[0])
    query = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, EVERY_STATE)
    query += ends + bytes(4) + NO_COOKIE
    header = _HEADER.pack(_HEADER.size + len(query), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + query)
        reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(reply)[1] == SOCK_DIAG_BY_FAMILY:
        ports, uid, inode = _REPLY.unpack_from(reply, _HEADER.size)
        if ports == ends[:4]:  # for want of the connection, it offers a listener on that port
            return uid, inode
    raise OSError("netlink knows no such socket")


def search_proc(own: Endpoint, peer: Endpoint) -> tuple[int, int]:
    """The same, more slowly, for kernels and sandboxes that have no socket diagnostics."""
    # An IPv6 socket may connect to an IPv4 address.
    tables = {"tcp": b"", "tcp6": bytes(10) + b"\xff\xff"} if len(own[0]) == 4 else {"tcp6": b""}
    for table, prefix in tables.items():
        wanted = " ".join(f"{_in_words(prefix + host)}:{port:04X}" for host, port in (own, peer))
        with Path("/proc/net", table).open() as lines:
            for columns in (line.split() for line in lines if f" {wanted} " in line):
                return int(columns[7]), int(columns[9])
    raise OSError("/proc/net lists no such socket")


def _in_words(address: bytes) -> str:
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", address))
