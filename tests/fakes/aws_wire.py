"""AWS request signatures and event stream framing, written apart from botocore's."""

import hashlib
import hmac
import re
import struct
import zlib
from datetime import UTC, datetime
from urllib.parse import quote

from tests.fakes.base import dump

AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)"
)


def event_frame(name, payload, kind="event"):
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = dump(payload)
    frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def signature_fault(seen, access_key, secret_key, session_token, region):
    """The error name and message for a request that SigV4 does not admit, or None."""
    headers = seen.headers
    found = AUTHORIZATION.fullmatch(headers.get("authorization", ""))
    stamp = headers.get("x-amz-date", "")
    if not found or not re.fullmatch(r"\d{8}T\d{6}Z", stamp):
        return "MissingAuthenticationTokenException", "Missing Authentication Token"
    key_id, scope, signed, signature = found.groups()
    if key_id != access_key or (
        session_token and headers.get("x-amz-security-token") != session_token
    ):
        return "UnrecognizedClientException", "The security token in the request is invalid."
    if scope != f"{stamp[:8]}/{region}/bedrock/aws4_request":
        return "InvalidSignatureException", "Credential should be scoped to the correct region."
    if abs(datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds() > 300:
        return "InvalidSignatureException", f"Signature expired: {stamp}"
    names = signed.split(";")
    query = sorted((quote(k, safe=""), quote(v, safe="")) for k, v in seen.query.items())
    canonical = [
        seen.method,
        quote(seen.path),  # The path as sent is encoded a second time.
        "&".join(f"{key}={value}" for key, value in query),
        "".join(f"{name}:{' '.join(headers.get(name, '').split())}\n" for name in names),
        signed,
        hashlib.sha256(seen.raw).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    mac = f"AWS4{secret_key}".encode()
    for step in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{digest}"):
        mac = hmac.digest(mac, step.encode(), "sha256")
    if "host" not in names or signature != mac.hex():
        message = "The request signature we calculated does not match the signature you provided."
        return "InvalidSignatureException", message
    return None
