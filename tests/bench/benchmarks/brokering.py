"""An HTTPS request whose secret the gateway fills in, against one that it only lets through."""
import functools
import statistics
from pathlib import Path

from alcove_lab import images
from alcove_lab.client import Lab

from ..comparison import Comparison, interleave
from ..hosts import Hosts, read_settings, restart_with

ADDRESS, HOST = "198.51.100.3", "api.test"
SERVER = Path(__file__).parents[1] / "dom0/https_server.py"
ZONES = {"brokered": "--secret KEY", "passed": f"--allow {HOST} -e CURL_CA_BUNDLE=/server.pem"}
REQUESTS = 20
MAX_ROUNDS = 10


def prepare(lab: Lab) -> None:
    # The server is in dom0, whose own addresses no name may otherwise lead to.
    restart_with(lab, read_settings(lab) | {"internal_ranges": [f"{ADDRESS}/32"]})
    lab.check("alcove", "image", "load", "-t", "curl",
              stdin=images.busybox_with(images.programs_layer(Path("/usr/bin/curl"))))
    lab.write("/tmp/server.py", SERVER.read_bytes())
    lab.sh(f"""
        cd /tmp; ip address add {ADDRESS}/32 dev lo; echo {ADDRESS} {HOST} >> /etc/hosts
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={HOST} \\
            -addext subjectAltName=DNS:{HOST} -keyout key.pem -out server.pem
        cat server.pem >> /etc/ssl/certs/ca-certificates.crt
        setsid python3 server.py {ADDRESS} server.pem key.pem
        echo a-value-of-the-usual-length-0123456789 | alcove secret set KEY --host {HOST}""")
    for name, options in ZONES.items():
        lab.sh(f"alcove run -d --name {name} {options} curl sleep 1000000; "
               f"alcove cp /tmp/server.pem {name}:/")


def time_requests(lab: Lab, zone: str) -> list[float]:
    """By curl's own clock, in microseconds: the first of a connection, and a typical later one."""
    output = lab.check("alcove", "exec", zone, "sh", "-c",
                       'curl -fsS -o /dev/null -w "%{time_total} " -H "Authorization: Bearer $KEY" '
                       f"'https://{HOST}/[1-{REQUESTS}]'").text
    first, *later = (float(word) * 1e6 for word in output.split())
    return [first, statistics.median(later)]


def measure(hosts: Hosts, rounds: int) -> list[Comparison]:
    if not (lab := hosts.labs().get("alcove")):
        return []
    prepare(lab)
    runs = interleave({zone: functools.partial(time_requests, lab, zone) for zone in ZONES},
                      min(rounds, MAX_ROUNDS))
    lab.check("alcove", "rm", "-f", *ZONES)
    return [Comparison(title, "us", {zone: [run[column] for run in runs[zone]] for zone in runs},
                       subject="brokered")
            for column, title in enumerate(["request, new connection", "request, same connection"])]
