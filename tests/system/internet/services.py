"""Debian's PostgreSQL, Redis and sshd, and a gRPC server. Runs in a root that has them."""
import concurrent.futures
import glob
import socket
import subprocess
import sys
import time
from pathlib import Path

import grpc

HERE, TOKEN = sys.argv[1:]


class Greeter(grpc.GenericRpcHandler):
    def service(self, call):
        is_known = ("authorization", f"Bearer {TOKEN}") in call.invocation_metadata
        return grpc.unary_stream_rpc_method_handler(
            lambda name, _: iter([b"welcome" if is_known else b"hello", name]))


def await_port(port):
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex((HERE, port)) == 0:
                return
        time.sleep(0.5)
    sys.exit(f"nothing listens on port {port}")


[cluster] = glob.glob("/etc/postgresql/*/main")
Path(cluster, "pg_hba.conf").write_text("hostssl all all all trust\nlocal all all trust\n")
Path(cluster, "conf.d/test.conf").write_text("listen_addresses='*'\nshared_buffers=8MB\njit=off\n")
subprocess.run(f"""set -e; chmod 1777 /dev/shm; mkdir -p /run/sshd; /usr/sbin/sshd
                   redis-server --protected-mode no --daemonize yes
                   pg_ctlcluster {Path(cluster).parent.name} main start -- -t 600""",
               shell=True, check=True, stdout=sys.stderr)
server = grpc.server(concurrent.futures.ThreadPoolExecutor(), [Greeter()])
server.add_insecure_port("[::]:50051")
server.add_secure_port("[::]:9444", grpc.ssl_server_credentials(
    [(Path("/key.pem").read_bytes(), Path("/ca.pem").read_bytes())]))
server.start()
for port in 22, 5432, 6379:
    await_port(port)
print("ready", flush=True)
sys.stdin.read()
