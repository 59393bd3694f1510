"""A registry that misbehaves on request, and a proxy. Both listen on loopback only.

It needs only the standard library, so that it also runs as a program in the lab's dom0:
    registry.py LAYOUT_FOLDER USER:PASSWORD
serves the layout's first image under every name and prints its port, then each request's path.
"""
import base64
import contextlib
import hashlib
import http.server
import json
import secrets
import select
import socket
import ssl
import sys
import threading
import urllib.parse
from pathlib import Path


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", headers=(), cut_after=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[:cut_after])
        self.close_connection = cut_after is not None
        return True

    def serve(self):
        self.form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode("latin-1")
        self.server.requests.append((self.path, self.headers))
        self.server.respond(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_CONNECT = serve


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.host}"
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()

    def handle_error(self, *details):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(*details)

    def headers_for(self, fragment):
        return [headers for path, headers in self.requests if fragment in path]


def basic(account):
    return "Basic " + base64.b64encode(account.encode()).decode()


class Registry(Server):
    """`fault(request)` sees each authorised request first, and returns true if it answered."""

    def __init__(self, blobs, certificate=None):
        super().__init__(certificate)
        self.blobs = blobs
        self.tags = {}
        self.scheme = None  # or "Basic", or "Bearer"
        self.account = None  # "USER:PASSWORD"; without one, anybody gets a token
        self.refresh_token = None
        self.realm = f"{self.url}/token"
        self.more_challenge = ""
        self.tokens = set()
        self.fault = lambda request: False

    def respond(self, request):
        if request.path.startswith("/token"):
            return self.give_token(request)
        if self.is_authorised(request):
            return self.fault(request) or self.send_content(request)
        challenge = f'{self.scheme} realm="{self.realm}",service="the mock, quoted"'
        return request.answer(401, b'{"errors":[{"message":"who are you"}]}',
                              {"WWW-Authenticate": challenge + self.more_challenge})

    def is_authorised(self, request):
        given = request.headers.get("Authorization", "")
        if self.scheme == "Basic":
            return given == basic(self.account)
        return not self.scheme or given.removeprefix("Bearer ") in self.tokens

    def give_token(self, request):
        query = dict(urllib.parse.parse_qsl(request.form or request.path.partition("?")[2]))
        if request.form:
            is_known = query["refresh_token"] == self.refresh_token
        else:
            is_known = not self.account or request.headers["Authorization"] == basic(self.account)
        if not is_known or query["service"] != "the mock, quoted":
            return request.answer(401)
        self.tokens.add(token := secrets.token_hex())
        key = "access_token" if request.form else "token"
        return request.answer(200, json.dumps({key: token}).encode())

    def send_content(self, request, cut_after=None):
        version = request.path.partition("?")[0].rpartition("/")[2]
        data = self.blobs.get(self.tags.get(version, version)) if version else b"{}"
        if data is None:
            return request.answer(404, b'{"errors":[{"message":"manifest unknown"}]}')
        start = int(request.headers.get("Range", "bytes=0-")[len("bytes="):-1])
        headers = {"Docker-Content-Digest": "sha256:" + hashlib.sha256(data).hexdigest()}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        return request.answer(206 if start else 200, data[start:], headers, cut_after)


class Proxy(Server):
    """Takes made-up host names to the test's own servers, and refuses any other."""

    def __init__(self, routes):
        super().__init__()
        self.routes = routes

    def respond(self, request):
        is_tunnel = request.command == "CONNECT"
        url = urllib.parse.urlsplit("//" + request.path if is_tunnel else request.path)
        if not (server := self.routes.get(url.hostname)):
            return request.answer(403)
        if not is_tunnel:
            request.path = url._replace(scheme="", netloc="").geturl()
            return server.respond(request)
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        request.close_connection = True
        with socket.create_connection(server.server_address) as far:
            peers = {far: request.connection, request.connection: far}
            while data := (ready := select.select(list(peers), [], [])[0][0]).recv(1 << 16):
                peers[ready].sendall(data)


def main(layout, account):
    blobs = {f"sha256:{path.name}": path.read_bytes() for path in layout.glob("blobs/sha256/*")}
    with Registry(blobs) as registry, contextlib.suppress(KeyboardInterrupt):
        index = json.loads((layout / "index.json").read_text())
        registry.tags["latest"] = index["manifests"][0]["digest"]
        registry.scheme, registry.account = "Bearer", account
        registry.fault = lambda request: not sys.stdout.write(request.path + "\n")
        print(registry.server_port, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
