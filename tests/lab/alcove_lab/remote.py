"""A real sshd in dom0, and a lab whose commands reach the agent only through it."""
import subprocess
from typing import Any

from .channel import Result
from .client import Lab
from .host import TIMEOUT

PACKAGE = "openssh-server"
USER = "visitor"
ADDRESS = f"ssh://{USER}@127.0.0.1:2222"
LOG = "/var/log/sshd.log"
ENVIRONMENT = ["env", f"ALCOVE_HOST={ADDRESS}", "ALCOVE_SOCKET=/nonexistent"]

START = f"""
[ ! -e /run/sshd.pid ] || exit 0
groupadd -f alcove
id {USER} || useradd -m -G alcove -p '*' {USER}
mkdir -p /run/sshd /root/.ssh /home/{USER}/.ssh
[ -e /root/.ssh/id_ed25519 ] || ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
cp /root/.ssh/id_ed25519.pub /home/{USER}/.ssh/authorized_keys
echo "[127.0.0.1]:2222 $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/root/.ssh/known_hosts
/usr/sbin/sshd -oListenAddress=127.0.0.1:2222 -E {LOG} </dev/null
until [ -e /run/sshd.pid ]; do sleep 0.1; done
"""


class OverSsh(Lab):
    """The lab must have been booted with PACKAGE."""

    def __init__(self, direct: Lab) -> None:
        super().__init__(direct.build, direct.state.folder)
        self.direct = direct
        direct.sh(START)

    def run(self, *command: str, stdin: bytes = b"", timeout: float = TIMEOUT) -> Result:
        return super().run(*ENVIRONMENT, *command, stdin=stdin, timeout=timeout)

    def popen(self, *command: str, terminal: bool = False,
              **options: Any) -> "subprocess.Popen[bytes]":
        return super().popen(*ENVIRONMENT, *command, terminal=terminal, **options)

    def stop(self) -> None:
        self.drop_connections()
        self.direct.sh(f'kill "$(cat /run/sshd.pid)"; rm {LOG}')

    def count_logins(self) -> int:
        return self.direct.sh(f"cat {LOG}").count("Accepted publickey")

    def drop_connections(self) -> None:
        """Kills what sshd has forked for them, so that neither end says goodbye."""
        self.direct.sh("""for monitor in $(pgrep -P "$(cat /run/sshd.pid)"); do
            kill -KILL $(pgrep -P $monitor) $monitor; done""")
