"""Debian's clients, unmodified and with no set-up for TLS, in a zone that has secrets."""
import contextlib
import json

import pytest

import large_images
import mock_internet
import zones
from alcove_lab import images
from large_images import PATIENCE
from mock_internet import FOLDER

pytestmark = pytest.mark.slow

CLIENT_PACKAGES = """bind9-dnsutils ca-certificates default-jre-headless git git-lfs golang-go npm
    openssh-client postgresql-client python3-boto3 python3-grpcio python3-pip redis-tools
    wget""".split()
COMPILERS = ("/usr/lib/go-*/pkg/*", "/usr/share/go-*/*/*", "/usr/include/*", "/usr/lib/*.a")
SERVER_PACKAGES = ["openssh-server", "postgresql", "python3-grpcio", "redis-server"]
QUERY_COMPILER = ("*/libLLVM*", "*/libz3*", "*/bitcode/*")

TOKEN = "token-0123456789abcdef"
AWS_KEY = ("AKIAMOCK0123456789AB", "mock/secret+0123456789abcdef0123456789ab")
PRIVATE = "a.test:9443/private"
GRPC = """python3 -c "import grpc
call = grpc.%s.unary_stream('/test.Greeter/Greet')
print(b' '.join(call(b'zone', metadata=[('authorization', 'Bearer $TOKEN')])).decode())" """
JAVA = f"""cat >/tmp/Get.java <<EOF
import java.net.http.*;
class Get {{ public static void main(String[] words) throws Exception {{
  var request = HttpRequest.newBuilder(java.net.URI.create("https://{PRIVATE}/page"))
    .header("Authorization", "Bearer $TOKEN").build();
  System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString())
    .body());
}} }}
EOF
java /tmp/Get.java"""
APT_INSTALL = "apt-get -qq update --error-on=any; apt-get -qq install --reinstall tiny >/dev/null"
PIP_INSTALL = "-q --disable-pip-version-check install --no-cache-dir --target $(mktemp -d) tiny"

# Made with the image's own tools, and then served by the mock.
MAKE_SITE = f"""
mkdir -p /site/simple/tiny /site/npm /site/go/a.test/tiny/@v /work
cd /work; echo private >/site/page

mkdir -p deb/DEBIAN; echo installed >deb/from-apt
printf 'Package: tiny\\nVersion: 1\\nArchitecture: all\\nDescription: t\\n' >deb/DEBIAN/control
dpkg-deb -b deb /site/tiny.deb
(cat deb/DEBIAN/control; echo Filename: tiny.deb; echo Size: $(stat -c %s /site/tiny.deb)
 echo SHA256: $(sha256sum </site/tiny.deb | cut -c-64)) >/site/Packages

mkdir tiny-1.dist-info; echo 'print("imported")' >tiny.py; touch tiny-1.dist-info/RECORD
printf 'Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n' >tiny-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >tiny-1.dist-info/WHEEL
python3 -m zipfile -c /site/simple/tiny/tiny-1-py3-none-any.whl tiny*

mkdir package; echo required >package/index.txt
echo '{{"name": "tiny", "version": "1.0.0"}}' >package/package.json
tar czf /site/npm/tiny.tgz package
echo '{{"name": "tiny", "dist-tags": {{"latest": "1.0.0"}}, "versions": {{"1.0.0": {{"name": "tiny",
  "version": "1.0.0", "dist": {{"tarball": "https://{PRIVATE}/npm/tiny.tgz"}}}}}}}}' >/site/npm/tiny

cd /site/go/a.test/tiny/@v; echo 'module a.test/tiny' >v1.0.0.mod
echo '{{"Version": "v1.0.0"}}' >v1.0.0.info
python3 -c "import zipfile
with zipfile.ZipFile('v1.0.0.zip', 'w') as zip:
    zip.write('v1.0.0.mod', 'a.test/tiny@v1.0.0/go.mod')"

ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
"""

CLIENTS = {
    "apt": (f"""
        rm -f /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/99mmdebstrap
        echo machine a.test:9443 login git password $TOKEN >/etc/apt/auth.conf.d/private.conf
        printf 'deb [trusted=yes] %s ./\\n' https://{PRIVATE}/ http://b.test/private/ \\
            >/etc/apt/sources.list
        {APT_INSTALL}; cat /from-apt""", "installed"),
    "wget": (f"wget -qO- https://git:$TOKEN@{PRIVATE}/page", "private"),
    "pip": (f"pip install -q --disable-pip-version-check --target /python tiny "
            f"-i https://git:$TOKEN@{PRIVATE}/simple; python3 /python/tiny.py", "imported"),
    "npm": (f"""
        mkdir /app; cd /app
        printf '%s\\n' registry=https://{PRIVATE}/npm/ //{PRIVATE}/npm/:_authToken=$TOKEN >.npmrc
        npm install --silent tiny; cat node_modules/tiny/index.txt""", "required"),
    "git-lfs": ("""
        origin=https://git:$TOKEN@a.test:9443/git/large.git
        git clone -q $origin /first; cd /first; git lfs track '*.bin' >/dev/null
        head -c 300000 /dev/urandom >large.bin; git add .
        git -c user.name=test -c user.email=test@a.test commit -qm first
        git push -q origin HEAD:main >/dev/null
        git clone -q $origin /second; cmp large.bin /second/large.bin
        git -C /second show HEAD:large.bin | grep ^size""", "size 300000"),
    "java": (JAVA, "private"),
    "go": (f"GOPROXY=https://git:$TOKEN@{PRIVATE}/go GONOSUMDB=a.test "
           "go mod download a.test/tiny@v1.0.0; cat ~/go/pkg/mod/a.test/tiny@v1.0.0/go.mod",
           "module a.test/tiny"),
    "node": (f"""node -e "fetch('https://{PRIVATE}/page', {{headers: {{
        authorization: 'Bearer $TOKEN'}}}}).then(r => r.text()).then(t => console.log(t.trim()))"
        """, "private"),
    "boto3": ("""python3 -c "import boto3
s3 = boto3.client('s3', endpoint_url='https://api.example.com:9443')
s3.put_object(Bucket='bucket', Key='note', Body=b'stored')
print(s3.get_object(Bucket='bucket', Key='note')['Body'].read().decode())" """, "stored"),
    "psql": ("psql -h b.test -U postgres -Atc 'select 6 * 7'", "42"),
    "redis-cli": ("redis-cli -h b.test set key kept; redis-cli -h b.test get key", "OK\nkept"),
    "ssh": ("ssh -o StrictHostKeyChecking=accept-new b.test 'echo ${SSH_CONNECTION##* }'", "22"),
    "dig": ("dig +short b.test; dig +short +tcp b.test", "198.51.100.2\n198.51.100.2"),
    "grpc": (GRPC % "secure_channel('a.test:9444', grpc.ssl_channel_credentials())",
             "welcome zone"),
    "grpc-without-tls": (GRPC % "insecure_channel('b.test:50051')", "hello zone"),
}


@contextlib.contextmanager
def serving(lab, *command):
    with lab.popen("env", "-C", FOLDER, "timeout", "3600", "nsenter", "--net=/run/netns/internet",
                   *command) as server:
        assert server.stdout.readline() == b"ready\n", server.stderr.read().decode()
        yield


@pytest.fixture(scope="module")
def servers(lab, build, internet):
    """The root in which the services run. Their PID namespace ends them all."""
    archive = images.debian_with(*SERVER_PACKAGES, without=QUERY_COMPILER)
    with large_images.mounted(lab, build, archive, "/var/tmp/servers") as root:
        lab.sh(f"cd {FOLDER}; cp services.py key.pem site/ca.pem {root}; "
               "git init -q --bare -b main git/large.git; ip -n internet link set lo up")
        with serving(lab, "python3", "registries.py", TOKEN, *AWS_KEY), serving(
                lab, "unshare", "--pid", "--kill-child", f"--root={root}", "--mount-proc",
                "python3", "/services.py", mock_internet.ADDRESS, TOKEN):
            yield root


@pytest.fixture(scope="module")
def zone(lab, build, servers):
    archive = images.debian_with(*CLIENT_PACKAGES, without=COMPILERS)
    lab.sh(f"""
        echo {TOKEN} | alcove secret set TOKEN --host a.test:9443 --host a.test:9444
        echo {':'.join(AWS_KEY)} | alcove secret set AWS --aws --host api.example.com:9443""")
    options = ["--secret=TOKEN", "--secret=AWS",
               *(f"--allow=b.test:{port}" for port in (22, 80, 443, 5432, 6379, 50051))]
    try:
        with large_images.loaded(lab, build, archive, "real-clients") as image, zones.started(
                lab, "real-clients", *options, image=image) as started:
            output_of(started, MAKE_SITE)
            lab.sh(f"""mkdir -p {FOLDER}/site/private {servers}/root/.ssh
                alcove cp real-clients:/site/. {FOLDER}/site/private
                alcove cp real-clients:/root/.ssh/id_ed25519.pub {servers}/root/.ssh/authorized_keys
                alcove cp {FOLDER}/site/ca.pem real-clients:/company.pem""")
            yield started
    finally:
        lab.check("alcove", "secret", "rm", "-f", "TOKEN", "AWS")


def output_of(zone, script):
    result = zone.exec("sh", "-ec", script, timeout=PATIENCE)
    assert result.code == 0, result.stderr.decode()
    return result.text


def denials(zone):
    lines = zone.lab.check("alcove", "denials", "--json", zone.name).text.splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_does_its_job_and_nothing_is_denied(zone, client):
    script, output = CLIENTS[client]
    before = denials(zone)
    assert output_of(zone, script) == output
    assert denials(zone) == before


@pytest.mark.parametrize("pip, index", [("pip", "b.test/private"),
                                        ("python3 -m pip", f"git:$TOKEN@{PRIVATE}")])
def test_pips_own_roots_count_beside_the_zones_ca(zone, pip, index):
    output_of(zone, f"{pip} --cert /company.pem {PIP_INSTALL} -i https://{index}/simple")


def test_gits_own_roots_count_beside_the_zones_ca(zone):
    assert b"certificate" in zone.exec("git", "ls-remote", "https://b.test/git/large.git").stderr
    own = "git -c http.sslCAInfo=/company.pem ls-remote"
    assert "Authentication failed" in output_of(zone, f"! {own} https://x:y@b.test/git/l.git 2>&1")
    output_of(zone, f"{own} https://git:$TOKEN@a.test:9443/git/large.git")


def test_the_stores_can_be_made_anew_and_still_hold_the_ca(zone):
    output_of(zone, """cp /company.pem /usr/local/share/ca-certificates/company.crt
                       update-ca-certificates --fresh""")
    pages = f"env -i wget -qO- https://git:$TOKEN@{PRIVATE}/page https://b.test/"
    assert output_of(zone, f"{pages}; {JAVA}").split() == ["private", "hello", "private"]


def test_a_jvm_reads_a_pkcs12_store_with_the_ca_added(lab, zone):
    """Made as Java 18 and later ship theirs, with no password."""
    store = "/opt/jdk/lib/security/cacerts"
    output_of(zone, f"""mkdir -p $(dirname {store})
        keytool -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -storetype pkcs12 -noprompt \\
            -J-Dkeystore.pkcs12.macAlgorithm=NONE -importcert -file /company.pem \\
            -keystore {store}""")
    lab.check("alcove", "restart", "-t", "0", zone.name, timeout=PATIENCE)
    assert output_of(zone, f"keytool -list -keystore {store}").count("trustedCertEntry") == 2
    assert output_of(zone, f"export JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore={store}; {JAVA}"
                     ) == "private"
