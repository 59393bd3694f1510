"""A second host of the mock Internet, with a name server of its own and services that are not the
web's. It runs as servers.py does, and every name of its leads to itself."""
import contextlib
import socket
import socketserver
import struct
import threading

from notes import note
from servers import Echo, EchoDatagram, Tcp, secure
from web import serve_http2

HERE = "198.51.100.3"
A, MX, TXT, AAAA, SRV = 1, 15, 16, 28, 33
ADDRESS = socket.inet_aton(HERE)
RECORDS = {
    "d.test": {A: [ADDRESS], AAAA: [socket.inet_pton(socket.AF_INET6, "fd00:5::2")],
               MX: [b"\0\5\4mail\xc0\x0c"], TXT: [b"\5hello"]},
    "big.d.test": {TXT: [b"\xfa" + bytes([letter]) * 250 for letter in b"abcdefgh"]},
    "_ldap._tcp.d.test": {SRV: [b"\0\1\0\2\1\x85\2dc\1d\4test\0"]},
    "_http._tcp.d.test": {SRV: [b"\0\1\0\2\0\x50\6mirror\4test\0"]},
    "e.test": {A: [ADDRESS]},
    "-f.test": {A: [ADDRESS]},
    "private.test": {A: [socket.inet_aton("198.51.100.1")]},
}


def answer(query, room):
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1:at + 1 + query[at]].decode())
        at += 1 + query[at]
    name, kind = ".".join(labels), int.from_bytes(query[at + 1:at + 3], "big")
    note("second-dns", f"{name} {kind}")
    records = [struct.pack(">HHHIH", 0xc00c, kind, 1, 60, len(data)) + data
               for data in RECORDS.get(name, {}).get(kind, [])]
    flags = 0x8180 if name in RECORDS else 0x8183
    if at + 5 + sum(map(len, records)) > room:
        records, flags = [], flags | 0x200
    return b"".join([query[:2], struct.pack(">5H", flags, 1, len(records), 0, 0),
                     query[12:at + 5], *records])


class Dns(socketserver.BaseRequestHandler):
    def handle(self):
        self.request[1].sendto(answer(self.request[0], 512), self.client_address)


class DnsStream(socketserver.StreamRequestHandler):
    def handle(self):
        while length := self.rfile.read(2):
            reply = answer(self.rfile.read(int.from_bytes(length, "big")), 65535)
            self.wfile.write(len(reply).to_bytes(2, "big") + reply)


class Http2(socketserver.BaseRequestHandler):
    def handle(self):
        serve_http2(self.request)


class Brief(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"!")


class Deaf(socketserver.BaseRequestHandler):
    """Does not close its side, whatever the client does."""
    def handle(self):
        self.request.sendall(b"!")
        threading.Event().wait()


def main():
    for server in (socketserver.UDPServer((HERE, 53), Dns), Tcp((f"::ffff:{HERE}", 53), DnsStream),
                   socketserver.UDPServer((HERE, 7), EchoDatagram), Tcp(("::", 7101), Http2),
                   secure(7102, Echo, "echo"), Tcp(("::", 7103), Brief), Tcp(("::", 7104), Deaf)):
        threading.Thread(target=server.serve_forever, args=[None], daemon=True).start()
    print("ready", flush=True)
    with contextlib.suppress(EOFError):
        input()


if __name__ == "__main__":
    main()
