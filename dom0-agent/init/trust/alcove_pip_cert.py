"""Put here, in memory only, by Alcove. Makes "pip --cert FILE" trust FILE and the zone's CA.

pip sets session.verify, and Session.merge_environment_settings() of requests then prefers the
REQUESTS_CA_BUNDLE that a zone with a CA has.
"""
import contextlib
import os
import re
import tempfile

FOLDER = "/run/alcove/"

with contextlib.suppress(OSError), open("/proc/self/cmdline", "rb") as command:
    found = re.search(rb"(?s)(?:[/\0]|-m)(?:pip[\d.]*|__pip-runner__\.py)(?=\0).*"
                      rb"\0--cert[=\0]([^\0]+)", command.read())
    if found and os.environ.get("REQUESTS_CA_BUNDLE", "").startswith(FOLDER):
        with open(found.group(1), "rb") as own, open(FOLDER + "zone-ca.pem", "rb") as zones:
            both = tempfile.TemporaryFile(dir="/dev/shm", buffering=0)
            both.write(own.read() + b"\n" + zones.read())
        os.environ["REQUESTS_CA_BUNDLE"] = "/proc/%d/fd/%d" % (os.getpid(), both.fileno())
