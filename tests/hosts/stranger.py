"""Visits a test job's ports with junk and with silence, and stays until it is ended.

Each argument is an IPv4 address and a port, as /proc/net/tcp spells them.
"""

import contextlib
import random
import signal
import socket
import sys

JUNK = (b"", b"\0" * 3, b"GET / HTTP/1.1\r\n\r\n", b"\xff" * 1000, random.Random(0).randbytes(8192))


def visit(door: str, junk: bytes) -> socket.socket:
    address, port = (int(part, 16) for part in door.split(":"))
    connection = socket.create_connection((socket.inet_ntoa(address.to_bytes(4, sys.byteorder)), port))
    with contextlib.suppress(ConnectionError):  # It may be shown out in mid-sentence.
        connection.sendall(junk)
    return connection


def main() -> None:
    with contextlib.ExitStack() as staying:
        for door in sys.argv[1:]:
            for junk in JUNK:
                visit(door, junk).close()
                staying.enter_context(visit(door, junk))
        print("connected", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
