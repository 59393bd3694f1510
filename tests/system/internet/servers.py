"""The mock Internet. Runs in a network namespace of the lab's dom0, in its own folder."""
import contextlib
import functools
import hashlib
import socket
import socketserver
import ssl
import threading

import sink
from notes import note
from web import Web

HERE = "198.51.100.2"
NAMES = {"a.test": HERE, "b.test": HERE, "x.c.test": HERE, "six.test": "fd00:5::2",
         "dom0.test": "198.51.100.1", "loopback.test": "127.0.0.1", "gone.test.corp": HERE,
         "api.example.com": HERE, "git.example.com": HERE, "docs.example.com": HERE}
TEN_MB = bytes(range(250)) * 40_000


class Dns(socketserver.BaseRequestHandler):
    def handle(self):
        query, server = self.request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        note("dns", name := ".".join(labels))
        address, answer = NAMES.get(name), b""
        family, kind = (socket.AF_INET6, 28) if ":" in (address or "") else (socket.AF_INET, 1)
        if address and query[at + 2] == kind:
            data = socket.inet_pton(family, address)
            answer = bytes([0xc0, 12, 0, kind, 0, 1, 0, 0, 0, 60, 0, len(data)]) + data
        header = query[:2] + bytes([0x81, 0x80 if address else 0x83, 0, 1, 0, bool(answer)])
        server.sendto(header + bytes(4) + query[12:at + 5] + answer, self.client_address)


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)


class EchoDatagram(socketserver.BaseRequestHandler):
    def handle(self):
        self.request[1].sendto(self.request[0], self.client_address)


class Digest(socketserver.StreamRequestHandler):
    """Speaks only once the client has finished: its digest, and 10 MB if it sent as much."""
    def handle(self):
        data = self.rfile.read()
        note("digest", digest := hashlib.md5(data).hexdigest())
        self.wfile.write(f"{digest}\n".encode() + (TEN_MB if len(data) >= len(TEN_MB) else b""))


class Sink(socketserver.BaseRequestHandler):
    def handle(self):
        sink.drain(self.request)


class ChattySink(socketserver.BaseRequestHandler):
    def handle(self):
        sink.drain(self.request, is_chatty=True)


class Proxy(socketserver.StreamRequestHandler):
    """Every tunnel leads to the echo service."""
    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        note("proxy", " ".join(head.split()))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nwelcome\n")
        Echo.handle(self)


class Tcp(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    allow_reuse_address = daemon_threads = True

    def handle_error(self, *_):
        pass


def secure(port, handler, protocol):
    server = Tcp(("::", port), handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("site/ca.pem", "key.pem")
    context.set_alpn_protocols([protocol])
    server.socket = context.wrap_socket(server.socket, server_side=True,
                                        do_handshake_on_connect=False)
    return server


def main():
    web = functools.partial(Web, directory="site")
    for server in (secure(443, web, "http/1.1"), secure(8443, web, "h2"), Tcp(("::", 80), web),
                   Tcp(("::", 7), Echo), Tcp(("::", 7000), Digest),
                   Tcp(("::", 7002), Sink), Tcp(("::", 7003), ChattySink),
                   Tcp(("::", 3128), Proxy), socketserver.UDPServer((HERE, 53), Dns),
                   socketserver.UDPServer((HERE, 7), EchoDatagram)):
        threading.Thread(target=server.serve_forever, args=[None], daemon=True).start()
    print("ready", flush=True)
    with contextlib.suppress(EOFError):
        input()


if __name__ == "__main__":
    main()
