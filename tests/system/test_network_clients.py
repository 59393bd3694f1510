"""Debian's own curl, git, pip and apt-get, unmodified, against an allowed host and another."""
import pytest

import mock_internet
import zones
from alcove_lab import images

pytestmark = pytest.mark.slow

# Made with the image's own tools, and then served by the mock.
MAKE_SITE = """
mkdir -p /site /work/DEBIAN /wheel/tiny-1.dist-info; cd /site
git init -q /repo; echo cloned > /repo/file; git -C /repo add file
git -C /repo -c user.name=test -c user.email=test@a.test commit -qm first
git clone -q --bare /repo repo.git; git -C repo.git update-server-info

printf 'Package: tiny\\nVersion: 1\\nArchitecture: all\\nDescription: t\\n' > /work/DEBIAN/control
echo installed > /work/from-apt; dpkg-deb -b /work tiny.deb
(cat /work/DEBIAN/control; echo Filename: tiny.deb; echo Size: $(stat -c %s tiny.deb)
 echo SHA256: $(sha256sum < tiny.deb | cut -c-64)) > Packages

cd /wheel; echo 'print("imported")' > tiny.py; touch tiny-1.dist-info/RECORD
printf 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n' > tiny-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > tiny-1.dist-info/WHEEL
mkdir -p /site/simple/tiny; python3 -m zipfile -c /site/simple/tiny/tiny-1-py3-none-any.whl *
"""
CLIENTS = {
    "curl": ("curl -fsS --cacert /ca.pem https://$HOST/", "hello"),
    "git": ("git -c http.sslCAInfo=/ca.pem clone -q https://$HOST/repo.git /$HOST; "
            "cat /$HOST/file", "cloned"),
    "pip": ("pip -q --disable-pip-version-check --cert /ca.pem --retries 0 install --no-cache-dir "
            "--target /$HOST.py -i https://$HOST/simple tiny; python3 /$HOST.py/tiny.py",
            "imported"),
    "apt-get": ("rm -f /etc/apt/sources.list.d/*; "
                "echo deb [trusted=yes] http://$HOST/ ./ > /etc/apt/sources.list; "
                "apt-get -qq update -o Acquire::Retries=0 --error-on=any; "
                "apt-get -qq install tiny >/dev/null; cat /from-apt", "installed"),
}


@pytest.fixture(scope="module")
def zone(lab):
    lab.put(images.debian_with("python3", "python3-pip", "curl", "git"), "/var/tmp/clients.tar")
    lab.sh("alcove image load -t clients /var/tmp/clients.tar; rm /var/tmp/clients.tar",
           timeout=600)
    site = f"{mock_internet.FOLDER}/site"
    with mock_internet.running(lab), \
            zones.started(lab, "clients", "--allow", "a.test", image="clients") as started:
        started.sh(MAKE_SITE)
        lab.sh(f"alcove cp clients:/site/. {site}; alcove cp {site}/ca.pem clients:/")
        yield started
    lab.check("alcove", "image", "rm", "clients")


@pytest.mark.parametrize("client", CLIENTS)
def test_client(zone, client):
    script, output = CLIENTS[client]
    assert zone.exec("sh", "-ec", script, options=["-e", "HOST=b.test"], timeout=300).code != 0
    allowed = zone.exec("sh", "-ec", script, options=["-e", "HOST=a.test"], timeout=300)
    assert (allowed.code, allowed.text) == (0, output), allowed.stderr


def test_the_sni_must_be_the_allowed_name(zone):
    fronted = ["curl", "-sS", "--cacert", "/ca.pem", "--connect-to", "::a.test", "https://b.test/"]
    assert zone.exec(*fronted).code == 35
    assert '"wrong-name"' in zone.lab.check("alcove", "denials", "--json", zone.name).text
