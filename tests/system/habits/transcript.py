"""Reads transcript.txt, and plays it in one shell script against whatever `docker` is there."""
import hashlib
import io
import json
import re
import shlex
import tarfile
from dataclasses import dataclass
from pathlib import Path

from alcove_lab import images

PATH = Path(__file__).with_name("transcript.txt")
FOLDER = "/var/tmp/habits"
SECONDS_A_LINE = 240
SEPARATOR = "\x1e"
SECOND_NS = 10**9

# What no two runs share. The order matters.
SHAPES = [
    (r"\b[0-9a-f]{64}\b", "<id>"),
    (r"\b[0-9a-f]{12}\b", "<short id>"),
    (r"\b20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "<time>"),
    (r"\b20\d\d-\d\d-\d\d \d\d:\d\d:\d\d \+0000 UTC", "<date>"),
    (r"Less than a second|About an? \w+|\b\d+ (second|minute|hour|day|week|month|year)s?", "<age>"),
    (r"\b\d+(\.\d+)?([kKMG]i?)?B\b", "<size>"),
    (r"\b\d+(\.\d+)?%", "<percent>"),
    (r"\b[3-6]\d{4}\b", "<port>"),
    (r"(?m) +$", ""),
    (r"  +", "  "),
]


@dataclass
class Line:
    command: str
    output: str = ""
    code: int = 0


def read():
    """The lines of each section, by its title."""
    sections = {}
    for text in PATH.read_text().splitlines():
        if text.startswith("## "):
            lines = sections[text[3:]] = []
        elif text.startswith("$ "):
            lines.append(Line(text[2:]))
        elif match := re.fullmatch(r"\[exit (\d+)\]", text):
            lines[-1].code = int(match[1])
        elif text and not text.startswith("#"):
            lines[-1].output += ("" if text == "<blank>" else text) + "\n"
    return sections


def shape(output):
    for pattern, replacement in SHAPES:
        output = re.sub(pattern, replacement, output)
    return output + "\n" * (output[-1:] not in "\n")


def script(lines):
    return f"mkdir -p {FOLDER}/site; cd {FOLDER}; echo page >site/index.html\n" + "".join(
        f"timeout {SECONDS_A_LINE} sh -c {shlex.quote(line.command)} </dev/null; "
        f"printf '{SEPARATOR}%d{SEPARATOR}' $?; printf '{SEPARATOR}' >&2\n" for line in lines)


def differences(lines, result):
    """From what playing the script gave."""
    parts = result.stdout.decode().split(SEPARATOR)
    remarks = result.stderr.decode().split(SEPARATOR)
    assert len(parts) == 2 * len(lines) + 1, result.stderr
    return [f"$ {line.command}\nwanted {line.code} {line.output!r}\n"
            f"   got {code} {shape(output)!r}\n{remark}"
            for line, output, code, remark in zip(lines, parts[::2], parts[1::2], remarks)
            if (shape(output), int(code)) != (line.output, line.code)]


def archive():
    """Two images in Docker's own format: "plain", and "served", which has a port and a check."""
    layer = images.busybox_layer()
    plain = {"Cmd": ["sh"], "Env": [images.SEARCH_PATH], "Labels": {"habit": "plain"}}
    served = {**plain, "Cmd": ["httpd", "-f", "-h", "/etc"], "Labels": {"habit": "served"},
              "ExposedPorts": {"80/tcp": {}}, "StopSignal": "SIGKILL",
              "Healthcheck": {"Test": ["CMD-SHELL", "test ! -e /ill"], "Interval": 2 * SECOND_NS,
                              "Retries": 2}}
    data, manifest = io.BytesIO(), []
    with tarfile.open(fileobj=data, mode="w") as tar:
        images.add_entry(tar, "layer.tar", layer)
        for year, (name, config) in enumerate({"plain": plain, "served": served}.items(), 2020):
            created = f"{year}-01-31T12:00:00Z"
            images.add_entry(tar, f"{name}.json", json.dumps({
                "architecture": "amd64", "os": "linux", "created": created, "config": config,
                "history": [{"created": created, "created_by": "ADD busybox /"},
                            {"created": created, "created_by": "CMD sh", "empty_layer": True}],
                "rootfs": {"type": "layers",
                           "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]}}).encode())
            manifest.append({"Config": f"{name}.json", "RepoTags": [f"{name}:latest"],
                             "Layers": ["layer.tar"]})
        images.add_entry(tar, "manifest.json", json.dumps(manifest).encode())
    return data.getvalue()
