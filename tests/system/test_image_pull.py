"""Pulls and pushes, with Debian's docker-registry and a mock with faults. These need no lab."""
import contextlib
import itertools
import json
import os
import random
import re
import subprocess
import threading
import time
import urllib.parse
import urllib.request

import pytest

from imaging.making import (DOCKER, OCI, Blobs, archive, digest_of, file, flipped, for_platform,
                            symlink, tar)
from imaging.registry import Proxy, Registry, basic
from imaging.store import TIMEOUT, Refused

CONTENTS = {f"f{number}": random.Random(number).randbytes(300_000) for number in range(3)}
LAYERS = [tar(file(name, data)) for name, data in CONTENTS.items()]
FIRST = digest_of(LAYERS[0])
ACCOUNT = {"username": "ada", "password": "pass:w\u00f6rd"}
PAIR = "{username}:{password}".format(**ACCOUNT)
PASSWORD_FILE = "ada:$2b$04$9QU9/Wt0gdhDGoH.2rt5YuXAe1n.dgPQQulx8no9hmLA2f5.p5.1y"


@pytest.fixture
def serve():
    """`serve(server)` runs it until the test ends."""
    with contextlib.ExitStack() as servers:
        yield servers.enter_context


def new_registry(certificate=None):
    registry = Registry(Blobs(), certificate)
    registry.tags["latest"] = registry.blobs.image(LAYERS)["digest"]
    registry.app = f"{registry.host}/team/app"
    return registry


@pytest.fixture
def registry(serve):
    return serve(new_registry())


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """Its own authority, with its key."""
    path = tmp_path_factory.mktemp("tls") / "certificate.pem"
    path.write_bytes(subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -out - "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1,DNS:registry.test".split(),
        check=True, capture_output=True).stdout)
    return path


def on_first_layer(registry, *faults):
    """Each fault serves one request for the first layer. Later ones go well."""
    waiting = list(faults)
    registry.fault = lambda request: FIRST in request.path and waiting and waiting.pop(0)(request)


def assert_pulls(store, name, **credentials):
    store.pull(name, **credentials)
    assert store.contents(name) == CONTENTS


@contextlib.contextmanager
def docker_registry(folder, http=(), **more):
    (folder / "registry.yml").write_text(json.dumps({
        "version": "0.1", "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "log": {"accesslog": {"disabled": True}}, "http": {"addr": "127.0.0.1:0", **dict(http)},
        **more}))
    log = folder / "registry.log"
    with log.open("w") as output, subprocess.Popen(
            ["docker-registry", "serve", folder / "registry.yml"], env={"PATH": os.defpath},
            stderr=output) as process:
        try:
            while not (found := re.search(r"listening on ([\d.:]+)", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.02)
            yield found[1]
        finally:
            process.kill()


def push(host, blobs, tags):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(method, url, data=b"", media_type="application/octet-stream"):
        request = urllib.request.Request(url, data, {"Content-Type": media_type}, method=method)
        with opener.open(request, timeout=TIMEOUT) as response:
            return response.headers["Location"]

    base = f"http://{host}/v2/team/app"
    for digest, data in blobs.items():
        if data.startswith(b'{"schemaVersion"'):
            send("PUT", f"{base}/manifests/{tags.get(digest, digest)}", data,
                 json.loads(data)["mediaType"])
        else:
            send("PUT", send("POST", f"{base}/blobs/uploads/") + f"&digest={digest}", data)


def test_debians_registry(store, tmp_path, certificate):
    blobs = Blobs()
    images = {}
    for name, types in {"oci": OCI, "docker": DOCKER}.items():
        foreign = blobs.image([tar()], "gzip", types, architecture="arm64")
        native = blobs.image(LAYERS, "gzip", types)
        images[name] = blobs.index(for_platform(foreign, "arm64"), for_platform(native, "amd64"),
                                   types=types)
    with docker_registry(tmp_path) as host:
        push(host, blobs, {image["digest"]: tag for tag, image in images.items()})
        for version in (":oci", ":docker", "@" + images["oci"]["digest"]):
            assert_pulls(store, f"{host}/team/app{version}")
        with pytest.raises(Refused, match="404 .manifest unknown") as refusal:
            store.pull(f"{host}/team/app:nosuch")
        assert refusal.value.code == 3

    (tmp_path / "passwords").write_text(PASSWORD_FILE)
    tls = {"tls": {"certificate": str(certificate), "key": str(certificate)}}
    auth = {"htpasswd": {"realm": "r", "path": str(tmp_path / "passwords")}}
    with docker_registry(tmp_path, tls, auth=auth) as host:
        store.set_registries({host: {"ca_file": str(certificate)}})
        with pytest.raises(Refused, match="401"):
            store.converse("login", host, {**ACCOUNT, "password": "wrong"})
        assert store.converse("login", host, ACCOUNT) == host
        assert_pulls(store, f"{host}/team/app:oci", **ACCOUNT)


def test_debians_registry_takes_pulled_and_loaded_images(store, registry, tmp_path, certificate):
    (tmp_path / "passwords").write_text(PASSWORD_FILE)
    tls = {"tls": {"certificate": str(certificate), "key": str(certificate)}}
    auth = {"htpasswd": {"realm": "r", "path": str(tmp_path / "passwords")}}
    store.pull(registry.app)
    with docker_registry(tmp_path, tls, auth=auth) as host:
        store.set_registries({host: {"ca_file": str(certificate)}})
        name, merged = f"{host}/team/app:1", f"{host}/team/merged:1"
        store.run("tag", registry.app, name)
        with pytest.raises(Refused, match="sign in with 'alcove login"):
            store.converse("push", name, {})
        for step in ("uploaded", "present"):
            [image] = store.converse("push", name, ACCOUNT)
            assert [line["progress"]["step"] for line in store.heard[1:]].count(step) == len(LAYERS)
        for layer in LAYERS:  # as after a load, which keeps none
            (store.path / "blobs" / digest_of(layer).removeprefix("sha256:")).unlink()
        store.run("tag", name, merged)
        store.converse("push", merged, ACCOUNT)
        store.run("rm", image["digest"])
        assert_pulls(store, f"{host}/team/app@{image['pushed_digest']}", **ACCOUNT)
        assert_pulls(store, merged, **ACCOUNT)


def test_a_push_asks_for_its_scope_and_gives_no_token_to_another_host(store, registry, serve):
    mirror, storage = serve(new_registry()), serve(new_registry())
    store.pull(registry.app)
    store.set_registries({registry.host: {"mirror": mirror.host}})
    registry.scheme = "Bearer"
    registry.fault = lambda request: request.answer(
        {"HEAD": 404, "POST": 202, "PUT": 201}[request.command],
        headers={"Location": f"{storage.url}/upload"})
    storage.fault = lambda request: request.answer(201)
    store.converse("push", registry.app, {})
    assert registry.headers_for("app%3Apull%2Cpush") and not mirror.requests
    assert [each["Authorization"] for each in storage.headers_for("?digest=")] == [None] * 4

    registry.requests.clear()
    storage.fault = lambda request: request.answer(400, b'{"errors":[{"message":"no room"}]}')
    with pytest.raises(Refused, match="400 .no room"):
        store.converse("push", registry.app, {})
    assert not registry.headers_for("/manifests/")
    store.set_registries({registry.host: {"blocked": True}})
    with pytest.raises(Refused, match="is blocked"):
        store.converse("push", registry.app, {})


def test_short_names_go_to_the_default_registrys_mirror(store, registry):
    store.set_registries({"docker.io": {"mirror": registry.host}})
    assert_pulls(store, "app")
    assert store.names() == ["app:latest"]
    assert registry.requests[0][0] == "/v2/library/app/manifests/latest?ns=docker.io"


@pytest.mark.parametrize("path, more, root", [
    ("/", {}, "/v2"), ("/cache/hub", {}, "/cache/hub/v2"), ("/cache//v2/", {}, "/cache/v2"),
    ("/v2/hub", {"override_path": True}, "/v2/hub")])
def test_a_mirror_keeps_its_path(store, registry, path, more, root):
    store.set_registries({"docker.io": {"mirror": registry.url + path, **more}})
    assert_pulls(store, "app")
    assert {re.sub(r"/(blobs|manifests)/[^?]*", "", path) for path, _ in registry.requests} == {
        f"{root}/library/app?ns=docker.io"}


@pytest.mark.parametrize("path, root", [("/api/docker", "/api/docker/v2"), ("/v1/", "/v2")])
def test_a_registrys_setting_keeps_its_path(store, registry, path, root):
    store.set_registries({registry.url + path: {}})
    assert_pulls(store, registry.app)
    assert registry.requests[0][0] == f"{root}/team/app/manifests/latest"


def test_a_token_is_also_for_the_scopes_that_the_challenge_names(store, registry):
    registry.scheme = "Bearer"
    registry.more_challenge = ',scope="repository:hub/team/app:pull repository:team/app:pull"'
    assert_pulls(store, registry.app)
    [query] = [path.partition("?")[2] for path, _ in registry.requests if "/token" in path]
    assert urllib.parse.parse_qs(query)["scope"] == [
        "repository:team/app:pull", "repository:hub/team/app:pull"]


def test_a_blocked_registry_is_never_asked(store, registry):
    store.set_registries({registry.host: {"blocked": True}})
    with pytest.raises(Refused, match="is blocked in"):
        store.pull(registry.app)
    assert registry.requests == []


def test_settings_may_have_a_byte_order_mark_and_crlf(store, registry):
    store.set_registries({"docker.io": {"mirror": registry.host}})
    store.settings.write_text("\ufeff" + store.settings.read_text().replace(",", ",\r\n"), "utf-8")
    assert_pulls(store, "app")


def test_a_shared_layer_is_fetched_and_kept_once(store, registry):
    registry.tags["small"] = registry.blobs.image(LAYERS[:1] * 2)["digest"]
    for tag in ("small", "latest", "latest"):
        store.pull(f"{registry.app}:{tag}")
    assert len(registry.headers_for(FIRST)) == 1
    store.run("rm", registry.app)
    assert [name for name in store.files() if name.startswith("blobs/")] == sorted(
        "blobs/" + digest[7:] for digest in (FIRST, digest_of(next(
            data for data in registry.blobs.values() if data.count(FIRST.encode()) == 2))))


def test_twenty_pulls_at_once_download_once(store, registry):
    everyone = threading.Barrier(20, timeout=TIMEOUT)
    registry.fault = lambda request: "/manifests/" in request.path and everyone.wait() is None
    for process in [store.start("pull", registry.app) for _ in range(20)]:
        store.finish(process)
    assert len(registry.headers_for("/blobs/")) == len(LAYERS) + 1
    assert store.contents(registry.app) == CONTENTS


def test_layers_come_in_parallel_with_progress(store, registry):
    digests = {digest_of(layer) for layer in LAYERS}
    all_layers = threading.Barrier(len(LAYERS), timeout=TIMEOUT / 4)
    registry.fault = lambda request: request.path[-71:] in digests and all_layers.wait() is None
    assert_pulls(store, registry.app)
    news = [line["progress"] for line in store.heard]
    steps = [item["step"] for item in news if item["digest"] == FIRST]
    assert [step for step, _ in itertools.groupby(steps)] == ["downloading", "downloaded"]
    assert news[-1]["step"] == "flattening"


def test_a_prune_during_a_pull_takes_nothing_from_it(store, registry):
    on_first_layer(registry, lambda request: store.run("prune"))
    assert_pulls(store, registry.app)
    assert len(store.files()) == len(LAYERS) + 2


@pytest.mark.parametrize("scheme", ["Basic", "Bearer"])
def test_passwords(store, registry, scheme):
    registry.scheme, registry.account = scheme, PAIR
    with pytest.raises(Refused, match=f"sign in with 'alcove login {registry.host}'"):
        store.pull(registry.app)
    with pytest.raises(Refused, match="401.*renew your credentials"):
        store.pull(registry.app, username="ada", password="wrong")
    with pytest.raises(Refused, match="401"):
        store.converse("login", registry.host, {"username": "ada", "password": "wrong"})
    assert store.converse("login", registry.url + "/v2/", ACCOUNT) == registry.host
    assert_pulls(store, registry.app, **ACCOUNT)
    assert store.heard.count({"credentials_for": registry.host}) == 1


def test_anonymous_and_identity_tokens(store, registry):
    registry.scheme = "Bearer"
    store.run("pull", registry.app)
    assert len(registry.headers_for("scope=repository%3Ateam%2Fapp%3Apull")) == 1
    registry.account, registry.refresh_token = PAIR, "a&b c"
    assert_pulls(store, registry.app, identity_token="a&b c")


def test_tokens_that_are_never_accepted_end_the_pull(store, registry):
    registry.scheme, registry.is_authorised = "Bearer", lambda request: False
    with pytest.raises(Refused, match="401 .who are you"):
        store.pull(registry.app)


def test_expiring_tokens_a_redirect_and_a_cut(store, registry, serve):
    other = serve(Registry(registry.blobs))
    registry.scheme, registry.account = "Bearer", PAIR

    def redirect(request):
        if FIRST in request.path or "/manifests/" in request.path:
            registry.tokens.clear()
        return "/blobs/" in request.path and request.answer(307, b"", {
            "Location": other.url + request.path})

    registry.fault = redirect
    on_first_layer(other, lambda request: other.send_content(request, cut_after=100_000))
    assert_pulls(store, registry.app, **ACCOUNT)
    assert [headers["Range"] for headers in other.headers_for(FIRST)] == [None, "bytes=100000-"]
    assert {headers["Authorization"] for headers in other.headers_for("")} == {None}
    assert len(registry.headers_for("/token")) >= 3


@pytest.fixture
def other(registry, serve):
    """A host to which the registry, once it has its password, redirects."""
    other = serve(Registry(registry.blobs))
    registry.scheme, registry.account = "Basic", PAIR
    registry.fault = lambda request: "/manifests/" not in request.path and request.answer(
        307, b"", {"Location": other.url + request.path})
    return other


@pytest.mark.parametrize("scheme, password", [("Bearer", None), ("Bearer", "b"), ("Basic", "b")])
def test_a_host_that_a_blob_is_redirected_to_gets_its_own_credentials(store, registry, other,
                                                                      scheme, password):
    other.scheme, other.account = scheme, password and f"bo:{password}"
    store.accounts[other.host] = {"username": "bo", "password": password} if password else {}
    assert_pulls(store, registry.app, **ACCOUNT)
    assert basic(PAIR) not in [headers["Authorization"] for _, headers in other.requests]
    assert {headers["Authorization"] for _, headers in registry.requests} == {None, basic(PAIR)}
    assert store.heard.count({"credentials_for": other.host}) == 1


def test_a_refusal_names_the_host_that_made_it(store, registry, other):
    other.scheme, other.account, store.accounts[other.host] = "Basic", "bo:b", {}
    with pytest.raises(Refused, match=f"sign in with 'alcove login {other.host}'"):
        store.pull(registry.app, **ACCOUNT)
    other.respond = lambda request: request.answer(401)
    with pytest.raises(Refused, match=f"{other.host} answered 401$"):
        store.pull(registry.app, **ACCOUNT)


def test_a_login_gives_its_password_to_no_other_host(store, registry, other):
    other.scheme, other.account = "Bearer", "bo:b"
    with pytest.raises(Refused, match="401"):
        store.converse("login", registry.host, ACCOUNT)
    assert {headers["Authorization"] for _, headers in other.requests} == {None}


def test_a_redirect_within_the_registry_keeps_the_credentials(store, registry):
    registry.scheme, registry.account = "Basic", PAIR
    on_first_layer(registry, lambda request: request.answer(302, b"", {"Location": f"/x/{FIRST}"}))
    assert_pulls(store, registry.app, **ACCOUNT)
    assert [headers["Authorization"] for headers in registry.headers_for("/x/")] == [basic(PAIR)]


@pytest.mark.parametrize("body_bytes", [1024, 1 << 20])
def test_a_redirect_may_have_a_long_body(store, registry, body_bytes):
    on_first_layer(registry, lambda request: request.answer(302, b"x" * body_bytes,
                                                            {"Location": f"/x/{FIRST}"}))
    assert_pulls(store, registry.app)
    assert len(registry.headers_for("/x/")) == 1


def test_retry_after_is_honoured(store, registry):
    moments = []

    def refuse(request):
        moments.append(time.monotonic())
        return request.answer(429, b"", {"Retry-After": 1})

    on_first_layer(registry, lambda request: request.answer(503), refuse,
                   lambda request: moments.append(time.monotonic()))
    assert_pulls(store, registry.app)
    assert moments[1] - moments[0] >= 1


def test_a_download_that_keeps_getting_further_is_not_given_up(store, registry):
    on_first_layer(registry, *[lambda request: registry.send_content(request, 1000)] * 6,
                   lambda request: request.answer(200, LAYERS[0]))
    assert_pulls(store, registry.app)
    assert registry.headers_for(FIRST)[-1]["Range"] == "bytes=6000-"


@pytest.mark.parametrize("is_damaged", [False, True])
def test_the_next_pull_resumes_a_killed_one(store, registry, is_damaged):
    partial = store.path / "blobs" / f"{FIRST[7:]}.part"

    def kill(request):
        process.kill()
        return True

    on_first_layer(registry, lambda request: registry.send_content(request, 100_000), kill)
    process = store.start("pull", registry.app)
    process.communicate(timeout=TIMEOUT)
    assert store.names() == []
    if is_damaged:
        partial.write_bytes(flipped(partial.read_bytes(), 5000))
    assert_pulls(store, registry.app)
    assert [headers["Range"] for headers in registry.headers_for(FIRST)[2:]] == [
        "bytes=100000-", *[None] * is_damaged]


FAULTS = {
    "a flipped byte": (200, flipped(LAYERS[0], 5000), {}, "layer 1: .* its digest is"),
    "too few bytes": (200, LAYERS[0][:-1], {}, "its digest is"),
    "too many bytes": (200, LAYERS[0] * 2, {}, "sent more than"),
    "a long Retry-After": (429, b"", {"Retry-After": 3600}, "429; try again in 3600 seconds"),
    "a lasting failure": (500, b"x" * 100_000, {}, "answered 500"),
    "a redirect loop": (302, b"", {"Location": f"./{FIRST}"}, "redirected over 10"),
    "a redirect to a file": (302, b"", {"Location": "file:///nonexistent"}, "no HTTP URL"),
}


@pytest.mark.parametrize("status, body, headers, cause", FAULTS.values(), ids=FAULTS)
def test_a_bad_layer_fails_and_is_not_cached(store, registry, status, body, headers, cause):
    on_first_layer(registry, *[lambda request: request.answer(status, body, headers)] * 20)
    with pytest.raises(Refused, match=cause):
        store.pull(registry.app)
    assert store.names() == [] and f"blobs/{FIRST[7:]}" not in store.files()
    on_first_layer(registry)
    assert_pulls(store, registry.app)


def test_bad_manifests_and_images(store, registry):
    blobs, digest = registry.blobs, registry.tags["latest"]
    store.load(archive([]))
    files = store.files()
    registry.tags |= {
        "arm": blobs.image([], architecture="arm64")["digest"],
        "old": blobs.add("", {"schemaVersion": 1, "fsLayers": []})["digest"],
        "huge": blobs.add("", b" " * (5 << 20))["digest"],
        "loop": blobs.image([tar(symlink("a", "a"), file("a/b"))])["digest"]}
    blobs[digest] += b" "
    for version, cause in {":arm": "only for linux/arm64", ":old": "schema 2", ":huge": "more than",
                           ":loop": "loop of", f"@{digest}": "its digest is"}.items():
        with pytest.raises(Refused, match=cause):
            store.pull(registry.app + version)
        assert store.files() == files
    registry.fault = lambda request: request.answer(200, blobs[digest],
                                                    {"Docker-Content-Digest": digest})
    with pytest.raises(Refused, match="its manifest: .* its digest is"):
        store.pull(registry.app)


def test_a_private_authority(store, serve, certificate):
    registry = serve(new_registry(certificate))
    with pytest.raises(Refused, match="cannot trust .*ca_file"):
        store.pull(registry.app)
    for rules in ({"ca_file": str(certificate)}, {"insecure": True}):
        store.set_registries({registry.host: rules})
        assert_pulls(store, registry.app)


# Remote registries are played by made-up names that only the test's own proxy knows.

@pytest.mark.parametrize("source", ["settings", "environment"])
def test_proxies(store, serve, certificate, source):
    proxy = serve(Proxy({"registry.test": serve(new_registry(certificate))}))
    url = f"http://who:secret@{proxy.host}"
    rules = {"ca_file": str(certificate), **({"proxy": url} if source == "settings" else {})}
    store.environment = {"https_proxy": url} if source == "environment" else {}
    store.set_registries({"registry.test": rules})
    assert_pulls(store, "registry.test/app")
    assert {(path, headers["Proxy-Authorization"]) for path, headers in proxy.requests} == {
        ("registry.test:443", basic("who:secret"))}


def test_loopback_takes_no_proxy(store, registry, serve):
    proxy = serve(Proxy({}))
    store.environment = {"https_proxy": proxy.url, "http_proxy": proxy.url}
    assert_pulls(store, registry.app)
    assert proxy.requests == []


def test_plain_http_needs_the_insecure_setting(store, registry, serve):
    proxy = serve(Proxy({"registry.test": registry}))
    store.set_registries({"registry.test": {"proxy": proxy.url}})
    with pytest.raises(Refused, match='plain HTTP, it needs the "insecure" setting'):
        store.pull("registry.test/app")
    assert [path for path, _ in proxy.requests] == ["registry.test:443"]
    store.set_registries({"registry.test": {"proxy": proxy.url, "insecure": True}})
    assert_pulls(store, "registry.test/app")


@pytest.mark.parametrize("way", ["redirect", "realm"])
@pytest.mark.parametrize("target", ["remote", "loopback"])
def test_a_remote_registry_cannot_lead_to_plain_http(store, serve, certificate, way, target):
    registry, plain = serve(new_registry(certificate)), serve(new_registry())
    proxy = serve(Proxy({"registry.test": registry, "plain.test": plain}))
    url = {"remote": "http://plain.test", "loopback": plain.url}[target]
    registry.scheme, registry.realm = "Bearer" if way == "realm" else None, f"{url}/token"
    registry.fault = lambda request: request.answer(302, b"", {"Location": url + request.path})
    store.set_registries({"registry.test": {"proxy": proxy.url, "ca_file": str(certificate)}})
    with pytest.raises(Refused, match="over plain HTTP"):
        store.pull("registry.test/app", **ACCOUNT)
    assert (plain.requests, proxy.headers_for("plain.test")) == ([], [])
