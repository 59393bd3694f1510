"""The mock web server: static files, and an API that shows what it was sent."""
import base64
import contextlib
import hashlib
import http.server
import json
import os
import socket
import ssl
import subprocess
import time

import h2.config
import h2.connection
import h2.events

import sink
from notes import note

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
TCP_CLOSE = 7


def describe(method, path, headers, body):
    text = json.dumps({"method": method, "path": path, "body": body.decode("latin-1"),
                       "headers": {name.lower(): value for name, value in headers}})
    note("api", text)
    return text.encode()


def serve_http2(connection):
    """Echoes each request, and its key once more in a trailer."""
    peer = h2.connection.H2Connection(h2.config.H2Configuration(False, header_encoding="ascii"))
    peer.initiate_connection()
    requests = {}
    while data := connection.recv(65536):
        for event in peer.receive_data(data):
            if isinstance(event, (h2.events.RequestReceived, h2.events.TrailersReceived)):
                requests.setdefault(event.stream_id, [{}, b""])[0].update(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                requests[event.stream_id][1] += event.data
                if requests[event.stream_id][0][":path"] == "/sink":
                    sink.await_go()
                peer.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, h2.events.StreamEnded):
                head, body = requests.pop(event.stream_id)
                if head[":path"] == "/sink":
                    return note("sink", f"{len(body)} end")
                peer.send_headers(event.stream_id, [(":status", "200")])
                echo = describe(head[":method"], head[":path"], head.items(), body)
                peer.send_data(event.stream_id, echo[:peer.max_outbound_frame_size])
                peer.send_headers(event.stream_id, [("x-seen", head.get("authorization", ""))],
                                  end_stream=True)
        connection.sendall(peer.data_to_send())


class Web(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        if isinstance(self.request, ssl.SSLSocket):
            self.request.do_handshake()
            if self.request.selected_alpn_protocol() == "h2":
                return serve_http2(self.request)
        super().handle()

    def log_message(self, *_):
        note("web", f"{self.headers['Host']} {self.path}")

    def do_GET(self):
        if self.path == "/sink":
            return self.drain()
        route = getattr(self, "route_" + self.path.split("/")[1], None)
        if not route:
            return super().do_GET()
        self.body = self.read_body()
        route(describe(self.command, self.path, self.headers.items(), self.body))

    do_POST = do_PUT = do_DELETE = do_GET

    def drain(self):
        """Python would take a reset for the end of TLS, so this asks the socket how it ended."""
        sink.await_go()
        self.close_connection, count = True, 0
        with contextlib.suppress(OSError):
            while data := self.rfile.read1(65536):
                count += len(data)
        state = self.request.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0]
        note("sink", f"{count} {'reset' if state == TCP_CLOSE else 'end'}")

    def read_body(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        while self.headers["Transfer-Encoding"]:
            chunk = self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]
            if not chunk:
                break
            body += chunk
        return body

    def answer(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        if body is not None:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body or b"")

    def route_api(self, description):
        self.answer(200, description, X_Seen=self.headers["Authorization"] or "",
                    X_Port=self.client_address[1])

    def route_redirect(self, _):
        self.answer(302, b"", Location="https://b.test/api")

    def route_events(self, _):
        """The second event waits for a file, so the first cannot have come with it."""
        self.answer(200, Content_Type="text/event-stream", Connection="close")
        self.wfile.write(b"data: first\n\n")
        while not os.path.exists("go"):
            time.sleep(0.05)
        os.unlink("go")
        self.wfile.write(f"data: {self.headers['Authorization']}\n\n".encode())

    def route_socket(self, _):
        """Answers one short message with itself and the key."""
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
        self.answer(101, Upgrade="websocket", Connection="Upgrade",
                    Sec_WebSocket_Accept=base64.b64encode(digest.digest()).decode())
        length, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
        text = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(length)))
        text += self.headers["Authorization"].encode()
        self.wfile.write(bytes([0x81, len(text)]) + text)

    def route_git(self, _):
        """Git's own server, for those who send the password in the file of that name."""
        with open("password", "rb") as password:
            wanted = "Basic " + base64.b64encode(b"git:" + password.read()).decode()
        if self.headers["Authorization"] != wanted:
            return self.answer(401, b"", WWW_Authenticate='Basic realm="git"')
        path, _, query = self.path.partition("?")
        output = subprocess.check_output(["git", "http-backend"], input=self.body, env={
            "GIT_PROJECT_ROOT": os.getcwd(), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "git",
            "PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers["Content-Type"] or "", "PATH": os.defpath})
        head, _, body = output.partition(b"\r\n\r\n")
        self.answer(200, body, **dict(line.split(": ") for line in head.decode().split("\r\n")))
