"""Usage: https_server ADDRESS CERTIFICATE KEY

Runs in dom0, and answers every request with two bytes. Returns once it listens.
"""
import os
import socket
import ssl
import sys


def serve(address: str, certificate: str, key: str) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    listener = socket.create_server((address, 443))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if os.fork():
        return
    os.closerange(0, 3)
    while True:
        try:
            with context.wrap_socket(listener.accept()[0], server_side=True) as client:
                while client.recv(4096):
                    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        except OSError:
            continue


if __name__ == "__main__":
    serve(*sys.argv[1:])
