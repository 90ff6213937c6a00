"""Measures a sandbox's network from one of its hosts.

probe.py serve                             answers the other two, in the background
probe.py speed ADDRESS                     prints the Mbit/s of a transfer
probe.py echo ADDRESS BYTES GAP PATIENCE   prints how many of 100 datagrams come back
"""

import contextlib
import os
import socket
import sys
import time

PORT = 7000
TRANSFER_BYTES = 500_000
DATAGRAMS = 100


def serve() -> None:
    stream = socket.create_server(("", PORT))
    datagrams = socket.socket(type=socket.SOCK_DGRAM)
    datagrams.bind(("", PORT))
    if os.fork() != 0:
        return
    if os.fork() == 0:
        while True:
            with contextlib.suppress(OSError):
                datagrams.sendto(b"x", datagrams.recvfrom(1)[1])
    while True:
        with contextlib.suppress(OSError), stream.accept()[0] as peer:
            while peer.recv(1 << 20):
                pass


def speed(address: str) -> float:
    with socket.create_connection((address, PORT), timeout=60) as peer:
        start = time.monotonic()
        peer.sendall(bytes(TRANSFER_BYTES))
        peer.shutdown(socket.SHUT_WR)
        peer.recv(1)
        return TRANSFER_BYTES * 8e-6 / (time.monotonic() - start)


def echo(address: str, size: int, gap: float, patience: float) -> int:
    peer = socket.socket(type=socket.SOCK_DGRAM)
    peer.settimeout(patience)
    for _ in range(DATAGRAMS):
        with contextlib.suppress(OSError):
            peer.sendto(bytes(size), (address, PORT))
        time.sleep(gap)
    answers = 0
    with contextlib.suppress(OSError):
        while answers < DATAGRAMS:
            peer.recv(1)
            answers += 1
    return answers


if sys.argv[1] == "serve":
    serve()
elif sys.argv[1] == "speed":
    print(speed(sys.argv[2]))
else:
    print(echo(sys.argv[2], int(sys.argv[3]), float(sys.argv[4]), float(sys.argv[5])))
