"""Requests that boto3 signs with a placeholder, checked at the server by botocore's own signer."""
import contextlib
import gzip
import hashlib
import http.client
import io
import json
import random
import re
import urllib.parse

import boto3
import botocore.auth
import botocore.config
import h2.connection
import h2.events
import pytest
from botocore.awsrequest import AWSRequest, AWSResponse
from botocore.credentials import Credentials

import zones
from agent_checks import ask, assert_refused
from test_secrets import store, stored, tls

REAL = Credentials("ASIAIOSFODNN7EXAMPLE", "made/up+secret0123456789", "made/up+token0123456789==")
VALUE = f"{REAL.access_key}:{REAL.secret_key}:{REAL.token}"


@pytest.fixture(scope="module")
def zone(lab, internet):
    with stored(lab, "AWS", VALUE, "--host", "a.test", "--host", "a.test:8443"), \
            zones.started(lab, "signing", "--secret", "AWS") as started:
        started.key = Credentials(
            *started.sh("echo $AWS_ACCESS_KEY_ID $AWS_SECRET_ACCESS_KEY").split())
        started.trust = started.sh("cat /run/alcove/zone-ca.pem")
        yield started


@pytest.fixture
def send(zone, internet):
    """Sends prepared requests over one connection from the zone."""
    def send_one(request):
        url = urllib.parse.urlsplit(request.url)
        connection.request(request.method, url._replace(scheme="", netloc="").geturl(),
                           request.body, dict(request.headers), encode_chunked=True)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()

    internet.requests()
    connection = http.client.HTTPConnection("a.test")
    with tls(zone) as connection.sock:
        yield send_one


def signer_for(service, key):
    kind = botocore.auth.S3SigV4Auth if service == "s3" else botocore.auth.SigV4Auth
    return kind(key, service, "eu-west-1")


def assert_signed(seen, key=REAL):
    headers = seen["headers"]
    headers.setdefault("host", headers.get(":authority"))
    key_id, service, names, signature = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\w+)/\d{8}/eu-west-1/(\w+)/aws4_request, "
        r"SignedHeaders=(\S+), Signature=(\w+)", headers["authorization"]).groups()
    assert (key_id, headers.get("x-amz-security-token")) == (key.access_key, key.token)
    assert {name for name in headers if name.startswith("x-amz-")} <= set(names.split(";"))
    request = AWSRequest(seen["method"], f"https://a.test{seen['path']}",
                         {name: headers[name] for name in names.split(";")},
                         seen["body"].encode("latin-1"))
    request.context["timestamp"] = headers["x-amz-date"]
    signer = signer_for(service, key)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert signature == signer.signature(text, request), seen["path"]
    assert key.secret_key not in json.dumps(seen)


def client_of(service, zone, send):
    """Only its connection is replaced. The mock's echo is no answer that it could read."""
    def deliver(request, **_):
        status, text = send(request)
        assert status == 200 and REAL.token not in text, text
        empty = io.BytesIO()
        empty.stream = lambda: iter([b"<a/>" if service == "s3" else b"{}"])
        return AWSResponse(request.url, 200, {}, empty)

    client = boto3.client(service, "eu-west-1", endpoint_url="https://a.test/api/",
                          aws_access_key_id=zone.key.access_key,
                          aws_secret_access_key=zone.key.secret_key,
                          config=botocore.config.Config(s3={"addressing_style": "path"},
                                                        retries={"max_attempts": 0}))
    client.meta.events.register("before-send", deliver)
    return client


def test_boto3_uses_s3_and_json_services(zone, internet, send):
    s3 = client_of("s3", zone, send)
    s3.put_object(Bucket="bucket", Key="a b/../+é//c", Body=bytes(300_000), Metadata={"a": "b  c"})
    s3.put_object(Bucket="bucket", Key="summed", Body=gzip.compress(b"text"),
                  ChecksumAlgorithm="CRC32")
    s3.list_objects_v2(Bucket="bucket", Prefix="a b+c/", Delimiter="/")
    client_of("dynamodb", zone, send).put_item(TableName="table", Item={"a": {"S": "é" * 50_000}})
    client_of("lambda", zone, send).get_function(FunctionName="arn:aws:lambda:x:1:function:f")
    seen = internet.requests()
    plain, *others = (each["headers"].get("x-amz-content-sha256") for each in seen)
    # From 1.36, boto3 adds a checksum unasked.
    assert plain in ("UNSIGNED-PAYLOAD", "STREAMING-UNSIGNED-PAYLOAD-TRAILER")
    assert others == ["STREAMING-UNSIGNED-PAYLOAD-TRAILER", hashlib.sha256().hexdigest(),
                      None, None]
    for each in seen:
        assert_signed(each)
    assert not zone.audit("denied")


def test_botocore_agrees_on_odd_requests(zone, internet, send):
    chance = random.Random(1)

    def word():
        letters = chance.choices("aZ0-._~ +/%:=&*é", k=chance.randrange(4))
        return urllib.parse.quote("".join(letters), safe=chance.choice(["", "/"]))

    for _ in range(100):
        path = "/".join(chance.choice([word(), word(), ".", ".."]) for _ in range(3))
        query = "&".join(f"p{word()}={word()}".replace("/", "%2F")
                         for _ in range(chance.randrange(4)))
        request = AWSRequest("POST", f"https://a.test/api/{path}?{query}",
                             {"Host": "a.test", "X-Amz-A": f"{word()}  \t{word()}".strip()},
                             chance.randbytes(chance.randrange(3)))
        signer_for(chance.choice(["s3", "sqs"]), zone.key).add_auth(request)
        assert send(request.prepare())[0] == 200
    seen = internet.requests()
    assert len(seen) == 100
    for each in seen:
        assert_signed(each)


def test_a_body_larger_than_the_window_is_signed_over_http2(zone, internet):
    body, client, events = b"x" * 1_200_000, h2.connection.H2Connection(), []
    request = AWSRequest("POST", "https://a.test:8443/api", data=body)
    signer_for("bedrock", zone.key).add_auth(request)
    internet.requests()
    client.initiate_connection()
    client.send_headers(1, {":method": "POST", ":scheme": "https", ":authority": "a.test:8443",
                            ":path": "/api", **request.headers}.items())
    with tls(zone, 8443, "h2") as connection:
        while not any(isinstance(event, h2.events.StreamEnded) for event in events):
            while body and (room := min(client.local_flow_control_window(1), 16384)):
                client.send_data(1, body[:room], end_stream=len(body) <= room)
                body = body[room:]
            connection.sendall(client.data_to_send())
            assert (data := connection.recv(65536))
            events += client.receive_data(data)
    [seen] = internet.requests()
    assert len(seen["body"]) == 1_200_000
    assert_signed(seen)


def test_a_presigned_url_is_refused_by_name(zone, internet, send):
    url = client_of("s3", zone, send).generate_presigned_url(
        "get_object", {"Bucket": "bucket", "Key": "a"})
    status, text = send(AWSRequest("GET", url, {"Host": "a.test"}).prepare())
    assert status == 501 and "cannot sign a presigned URL" in text
    assert internet.requests() == []


def test_a_new_value_stays_an_aws_key(lab, zone, internet, send):
    request = AWSRequest("GET", "https://a.test/api", {"Host": "a.test"})
    signer_for("sqs", zone.key).add_auth(request)
    assert_refused(lab.run("alcove", "secret", "set", "AWS", stdin=b"one-part"), 1, "ID:SECRET")
    with contextlib.ExitStack() as undo:
        undo.callback(store, lab, "AWS", VALUE)
        store(lab, "AWS", "minio:another-secret")
        send(request.prepare())
    assert_signed(*internet.requests(), Credentials("minio", "another-secret"))


def test_another_stores_key_is_marked_and_the_users_variables_win(lab):
    with stored(lab, "STORE", "minio:another-secret", "--host", "a.test", "--aws"):
        assert [each["aws"] for each in ask(lab, "secret", "ls", "--json")
                if each["name"] == "STORE"] == [True]
        assert lab.sh("alcove run --rm --secret STORE -e AWS_SECRET_ACCESS_KEY=mine busybox sh -c "
                      "'echo ${AWS_ACCESS_KEY_ID/$STORE/it} $AWS_SECRET_ACCESS_KEY'") == "it mine"
