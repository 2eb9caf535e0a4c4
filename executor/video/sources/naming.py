"""What the output calls a recording: its location, without the secrets that a URL may hold.

A new password or signature must not change the name, and two recordings must not share it.
"""

import hashlib
import re

from executor.protocol.locations import is_url

# Outside HTTP, a login with no password can be part of the address: abfs://container@account.
_LOGIN = re.compile(
    r"((?<=http://)|(?<=https://))[^/?]*@"
    r"|(?<=://)(?!\[)[^/?:@]*:(?![0-9]*(?:[/?]|$)|:)((?!://)[^?@])*@([^/?]*@)?"
)
# Signed URLs of S3 and CloudFront, Google Cloud, and Azure: a sign of each, and its parameters.
_SIGNATURES = (
    ("x-amz-signature", r"x-amz-.*"),
    ("x-goog-signature", r"x-goog-.*"),
    ("signature", r"signature|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid|x-amz-.*"),
    ("sig", r"sig|s[eiprstv]|s[ei]p|spr|srt|sdd|ses|sk[estv]|sk[ot]id|s[au]+oid|scid"),
)
_SECRET = re.compile(
    "token|key|secret|pass|pwd|auth|sig|session|credential|jwt|hmac|ticket|bearer|nonce"
    "|(^|[_-])(code|mac|hash|md5|otp|sid)$",
    re.IGNORECASE,
)
_DIGEST = "~[0-9a-f]{12}"


def public_name(location: str) -> str:
    if not is_url(location):
        return location
    address, _, query = _LOGIN.sub("", location).partition("?")
    parameters = [each.partition("=") for each in query.split("&") if each]
    for sign, family in _SIGNATURES:
        if any(name.lower() == sign for name, _, _ in parameters):
            parameters = [each for each in parameters if not re.fullmatch(family, each[0].lower())]
    query = "&".join(name + equals + _shown(name, value) for name, equals, value in parameters)
    return f"{address}?{query}" if query else address


def has_hidden_secret(name: str) -> bool:
    return is_url(name) and re.search(f"[?&][^=&]*={_DIGEST}(&|$)", name) is not None


def without_digests(name: str) -> str:
    return re.sub(f"(?<==){_DIGEST}(?=&|$)", "", name)


def _shown(name: str, value: str) -> str:
    """A token may be all that tells one recording from another, so a digest takes its place."""
    if value and _SECRET.search(name) and not re.fullmatch(_DIGEST, value):
        return f"~{hashlib.sha256(value.encode(errors='surrogateescape')).hexdigest()[:12]}"
    return value
