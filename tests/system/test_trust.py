"""Where a zone's own CA is put. test_real_clients.py has the heavy clients."""
import subprocess
from pathlib import Path

import pytest

import zones
from alcove_lab import images
from imaging.making import file, folder, symlink, tar

BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
FEDORAS = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
CA = "/run/alcove/zone-ca.pem"
BARE_CURL = "env -i /bin/curl -sS -o /dev/null https://a.test/"


@pytest.fixture(scope="module")
def secret(lab, internet):
    lab.check("alcove", "secret", "set", "TRUST", "--host", "a.test", stdin=b"a-real-value")
    yield "--secret", "TRUST", "--allow", "b.test", "-m", "128m"
    lab.check("alcove", "secret", "rm", "-f", "TRUST")


@pytest.fixture(scope="module")
def own_root():
    return subprocess.run("openssl req -x509 -newkey ed25519 -nodes -subj /CN=own -keyout /dev/null"
                          .split(), check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture(scope="module")
def image(lab, own_root):
    """Laid out as Fedora is, with links to one bundle."""
    programs = images.programs_layer(Path("/usr/bin/curl"), Path("/usr/bin/openssl"))
    stores = tar(folder("etc/pki", mode=0o751, uid=7),
                 file(FEDORAS[1:], own_root.encode(), mode=0o444),
                 symlink("etc/pki/tls/certs/ca-bundle.crt", FEDORAS),
                 symlink("etc/pki/tls/certs/ca-certificates.crt", "ca-bundle.crt"),
                 symlink("etc/ssl/certs", "../pki/tls/certs"))
    lab.check("alcove", "image", "load", "-t", "rooted",
              stdin=images.busybox_with(programs, stores))
    yield "rooted"
    lab.check("alcove", "image", "rm", "rooted")


def stored(zone, path):
    """What a stopped zone holds there."""
    return zone.lab.sh(f"alcove cp {zone.name}:{path} /tmp/stored; cat /tmp/stored; rm /tmp/stored")


def test_an_image_with_no_bundle_reaches_brokered_and_other_hosts(lab, secret, curl_image):
    with zones.started(lab, "rootless", *secret, image=curl_image) as zone:
        assert zone.sh(f"curl -sS https://a.test/ https://b.test/; {BARE_CURL}").split() == [
            "hello", "hello"]


def test_the_ca_joins_the_images_stores_and_stays_off_the_disk(lab, secret, image, own_root):
    with zones.started(lab, "rooted", *secret, image=image) as zone:
        assert zone.sh(f"cat {BUNDLE}") == f"{own_root}\n{zone.sh(f'cat {CA}')}"
        assert zone.sh(f"stat -c '%a %u' /etc/pki {FEDORAS}") == "751 7\n444 0"
        zone.sh(f"{BARE_CURL}; cmp {CA} /etc/pki/ca-trust/source/anchors/*; "
                f"openssl verify -no-CAfile -no-CAstore -CApath /etc/ssl/certs {CA}")
        # dom0 trusts this host, and the image does not.
        assert zone.exec("curl", "https://b.test/").code == 60
        lab.check("alcove", "kill", zone.name)
        assert stored(zone, FEDORAS) == own_root


def test_a_bundle_can_be_replaced_and_gets_the_ca_again(lab, secret, image, own_root):
    replace = f"echo '%s' >{FEDORAS}.new; mv {FEDORAS}.new {FEDORAS}"
    with zones.started(lab, "updated", *secret, image=image) as zone:
        zone.sh(replace % f"# updated\n{own_root}")
        lab.check("alcove", "restart", "-t", "0", zone.name)
        assert zone.sh(f"cat {BUNDLE}") == f"# updated\n{own_root}\n{zone.sh(f'cat {CA}')}"
        zone.sh(f"{BARE_CURL}; cp {BUNDLE} {FEDORAS}.new; mv {FEDORAS}.new {FEDORAS}")
        lab.check("alcove", "kill", zone.name)
        assert stored(zone, FEDORAS) == f"# updated\n{own_root}"
