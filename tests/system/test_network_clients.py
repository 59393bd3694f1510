"""Debian's own clients, unmodified, against allowed, denied and brokered hosts."""
import base64

import pytest

import mock_internet
import zones
from alcove_lab import debian, images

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
TOKEN = "token-0123456789abcdef"
BROKERED = {
    "python": """python3 -c "import sys, base64, urllib.request as web
key = 'Basic ' + base64.b64encode(b'git:$TOKEN').decode()
web.urlopen(web.Request('https://a.test/api', headers={'Authorization': key}))" """,
    "node": """node -e "require('https').get('https://git:$TOKEN@a.test/api', r => r.resume())" """,
    "go": "/promtool query instant https://git:$TOKEN@a.test up",
}


@pytest.fixture(scope="module")
def image(lab):
    lab.put(images.debian_with("python3", "python3-pip", "curl", "git", "nodejs"),
            "/var/tmp/clients.tar")
    lab.sh("alcove image load -t clients /var/tmp/clients.tar; rm /var/tmp/clients.tar",
           timeout=900)
    yield "clients"
    lab.check("alcove", "image", "rm", "clients")


@pytest.fixture(scope="module")
def zone(lab, internet, image):
    site = f"{mock_internet.FOLDER}/site"
    with zones.started(lab, "clients", "--allow", "a.test", image=image) as started:
        started.sh(MAKE_SITE)
        lab.sh(f"alcove cp clients:/site/. {site}; alcove cp {site}/ca.pem clients:/")
        yield started


@pytest.fixture(scope="module")
def keyed(lab, internet, image):
    lab.check("alcove", "secret", "set", "TOKEN", "--host", "a.test", stdin=TOKEN.encode())
    lab.put(debian.promtool(), "/var/tmp/promtool")
    with zones.started(lab, "keyed-clients", "--secret", "TOKEN", image=image) as started:
        lab.sh("alcove cp /var/tmp/promtool keyed-clients:/; rm /var/tmp/promtool", timeout=600)
        yield started
    lab.check("alcove", "secret", "rm", "TOKEN")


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


@pytest.mark.parametrize("client", BROKERED)
def test_a_client_trusts_the_zones_ca_with_no_set_up(keyed, internet, client):
    internet.requests()
    keyed.exec("sh", "-c", BROKERED[client], timeout=300)
    assert [each["headers"]["authorization"] for each in internet.requests()] == [
        f"Basic {base64.b64encode(f'git:{TOKEN}'.encode()).decode()}"]


def test_git_clones_and_pushes_with_a_brokered_token(lab, keyed):
    repository = f"{mock_internet.FOLDER}/git/work.git"
    lab.sh(f"git init -q --bare -b main {repository}; "
           f"printf {TOKEN} > {mock_internet.FOLDER}/password")
    assert keyed.sh("""
        git clone -q https://git:$TOKEN@a.test/git/work.git /first; cd /first; echo pushed > file
        git add file; git -c user.name=test -c user.email=test@a.test commit -qm first
        git push -q origin HEAD:main
        git clone -q https://git:$TOKEN@a.test/git/work.git /second; cat /second/file
    """) == lab.sh(f"git -C {repository} show main:file") == "pushed"
