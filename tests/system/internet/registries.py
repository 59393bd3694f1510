"""Private package registries, Git LFS and S3 on port 9443. Each serves only those with its key."""
import base64
import hashlib
import hmac
import http.server
import json
import re
import secrets
import sys
import threading
from pathlib import Path

from servers import secure
from web import Web

TOKEN, AWS_ID, AWS_SECRET = sys.argv[1:]
ACCEPTED = [f"Bearer {TOKEN}", "Basic " + base64.b64encode(f"git:{TOKEN}".encode()).decode()]
HANDED_OUT = f"RemoteAuth {secrets.token_hex(16)}"
objects = {}


class Registries(Web):
    def do_GET(self):
        if not self.path.startswith("/private/"):
            return super().do_GET()
        if self.headers["Authorization"] not in ACCEPTED:
            return self.answer(401, b"", WWW_Authenticate='Basic realm="private"')
        http.server.SimpleHTTPRequestHandler.do_GET(self)

    do_PUT = do_GET

    def route_git(self, description):
        """As docs/api/batch.md of Git LFS, with a token of its own for the transfers."""
        if "/info/lfs/" not in self.path or self.headers["Authorization"] not in ACCEPTED:
            return super().route_git(description)
        if not self.path.endswith("/objects/batch"):
            return self.answer(404, b"")
        batch = json.loads(self.body)
        for each in batch["objects"]:
            each["actions"] = {batch["operation"]: {
                "href": f"https://{self.headers['Host']}/large/{each['oid']}",
                "header": {"Authorization": HANDED_OUT}}}
        self.answer(200, json.dumps({"objects": batch["objects"]}).encode(),
                    Content_Type="application/vnd.git-lfs+json")

    def keep_or_give(self, is_allowed):
        if not is_allowed:
            return self.answer(403, b"")
        if self.command == "PUT":
            objects[self.path] = self.body
        self.answer(200, b"" if self.command == "PUT" else objects[self.path])

    def route_large(self, _):
        self.keep_or_give(self.headers["Authorization"] == HANDED_OUT)

    def route_bucket(self, _):
        """AWS's "Create a signed AWS API request", for a plain path with no query."""
        who, scope, names, signature = re.search(
            r"Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)",
            self.headers["Authorization"]).groups()
        request = [self.command, self.path, "",
                   *(f"{name}:{self.headers[name]}" for name in names.split(";")), "", names,
                   self.headers["X-Amz-Content-SHA256"]]
        text = ["AWS4-HMAC-SHA256", self.headers["X-Amz-Date"], scope,
                hashlib.sha256("\n".join(request).encode()).hexdigest()]
        key = f"AWS4{AWS_SECRET}".encode()
        for part in *scope.split("/"), "\n".join(text):
            key = hmac.digest(key, part.encode(), "sha256")
        self.keep_or_give((who, signature) == (AWS_ID, key.hex()))


Path("password").write_text(TOKEN)
server = secure(9443, lambda *connection: Registries(*connection, directory="site"), "http/1.1")
threading.Thread(target=server.serve_forever, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
