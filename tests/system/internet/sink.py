"""A reader that takes nothing until it is told to, and then logs how much came and how it ended."""
import contextlib
import os
import socket
import sys
import time

from notes import note

PATIENCE = 300


def await_go():
    deadline = time.monotonic() + PATIENCE
    while not os.path.exists("go") and time.monotonic() < deadline:
        time.sleep(0.05)


def drain(connection, is_chatty=False):
    count, ending = 0, "end"
    await_go()
    try:
        while data := connection.recv(65536):
            count += len(data)
            if is_chatty:
                # Once all has been delivered to this side, the other may be closed.
                with contextlib.suppress(OSError):
                    connection.sendall(data)
    except OSError:
        ending = "reset"
    note("sink", f"{count} {ending}")


if __name__ == "__main__":
    # As a client of a port on loopback, which has nothing to say.
    with socket.create_connection(("127.0.0.1", int(sys.argv[1])), PATIENCE) as client:
        client.shutdown(socket.SHUT_WR)
        drain(client)
