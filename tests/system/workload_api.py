"""The SPIFFE Workload API through Debian's gRPC, with messages made from their field numbers."""
import contextlib
import socket
import types

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, struct_pb2

from agent_checks import READ_TIMEOUT

FIELD = descriptor_pb2.FieldDescriptorProto
SCALARS = {"string": FIELD.TYPE_STRING, "bytes": FIELD.TYPE_BYTES}
# Fields are numbered from 1 in this order, and "*" repeats.
MESSAGES = {
    "Empty": [],
    "X509SVID": ["string spiffe_id", "bytes x509_svid", "bytes x509_svid_key", "bytes bundle"],
    "X509SVIDResponse": ["*X509SVID svids"],
    "JWTSVIDRequest": ["*string audience", "string spiffe_id"],
    "JWTSVID": ["string spiffe_id", "string svid"],
    "JWTSVIDResponse": ["*JWTSVID svids"],
    "Bundle": ["string key", "bytes value"],
    "JWTBundlesResponse": ["*Bundle bundles"],
    "ValidateJWTSVIDRequest": ["string audience", "string svid"],
    "ValidateJWTSVIDResponse": ["string spiffe_id", "google.protobuf.Struct claims"],
}
METHODS = {
    "FetchX509SVID": ("unary_stream", "Empty", "X509SVIDResponse"),
    "FetchJWTBundles": ("unary_stream", "Empty", "JWTBundlesResponse"),
    "FetchJWTSVID": ("unary_unary", "JWTSVIDRequest", "JWTSVIDResponse"),
    "ValidateJWTSVID": ("unary_unary", "ValidateJWTSVIDRequest", "ValidateJWTSVIDResponse"),
}


def make_classes():
    file = descriptor_pb2.FileDescriptorProto(name="workload.proto", syntax="proto3",
                                              dependency=[struct_pb2.DESCRIPTOR.name])
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, text in enumerate(fields, 1):
            kind, field_name = text.lstrip("*").split()
            label = FIELD.LABEL_REPEATED if text[0] == "*" else FIELD.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label,
                                      type=SCALARS.get(kind, FIELD.TYPE_MESSAGE))
            if kind not in SCALARS:
                field.type_name = f".{kind}"
    pool = descriptor_pool.Default()
    pool.AddSerializedFile(file.SerializeToString())
    factory = message_factory.MessageFactory(pool)
    return {name: factory.GetPrototype(pool.FindMessageTypeByName(name)) for name in MESSAGES}


CLASSES = make_classes()


def bind(channel, name):
    kind, request, response = METHODS[name]
    method = getattr(channel, kind)(f"/SpiffeWorkloadAPI/{name}",
                                    CLASSES[request].SerializeToString,
                                    CLASSES[response].FromString)
    return lambda metadata=(("workload.spiffe.io", "true"),), **fields: method(
        CLASSES[request](**fields), metadata=metadata, timeout=READ_TIMEOUT)


@contextlib.contextmanager
def connected(zone, path):
    """The zone needs zone-probe, which carries the bytes between that path and its own socket."""
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener, \
            grpc.insecure_channel(f"unix:{path}") as channel:
        listener.settimeout(READ_TIMEOUT)
        ready = grpc.channel_ready_future(channel)
        with zone.plugged(listener.accept()[0], "sh", "-c",
                          "exec /zone-probe relay ${SPIFFE_ENDPOINT_SOCKET#unix://}"):
            ready.result(READ_TIMEOUT)
            yield types.SimpleNamespace(**{name: bind(channel, name) for name in METHODS})
