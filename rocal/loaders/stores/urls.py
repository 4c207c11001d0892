"""Takes URLs apart and joins them. User names, passwords and queries are treated as secrets."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

from rocal.errors import USER_PATTERN, without_secrets

_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_USER = re.compile(rf"(?<=://)(?:{USER_PATTERN}|[^/?#]*@)")
_PASSWORD = re.compile(r"(?<=://)([^/:]*):[^/]*@")
_QUERY = re.compile(r"\?\S+")
# The parameters that change each time that AWS, Google, CloudFront or Azure signs a URL, by the one
# that holds the signature. In a URL without that one, they may be what tells objects apart.
_SIGNING = {
    "x-amz-signature": re.compile(r"x-amz-.*"),
    "x-goog-signature": re.compile(r"x-goog-.*"),
    "signature": re.compile(
        r"signature|expires|awsaccesskeyid|x-amz-.*|googleaccessid|policy|key-pair-id"
    ),
    "sig": re.compile(r"sig|se|st|sk(oid|tid|t|e|s|v|dutid)"),
}
_SHORTEST_SECRET = 4


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(_URL.match(path))


def scheme_of(url: str) -> str:
    return url.partition("://")[0].lower()


def is_web(url: str) -> bool:
    """Whether it is an HTTP or HTTPS URL. In any other, "?" and "%" are ordinary characters."""
    return scheme_of(url) in ("http", "https")


def origin_of(url: str) -> str:
    """Its start, which names the server and the user, such as "ftp://me@host:2121"."""
    scheme, _, rest = split_query(url)[0].partition("://")
    return f"{scheme.lower()}://{rest.partition('/')[0]}"


def split_query(url: str) -> tuple[str, str]:
    """What comes before the query, and the query with its "?"."""
    place, mark, query = url.partition("?") if is_web(url) else (url, "", "")
    return place, mark + query


def shown(url: str) -> str:
    """The URL without its secrets, for printing or storing. A local path stays as it is."""
    if not is_url(url):
        return without_secrets(url)  # It may have been one, before pathlib joined its slashes.
    place = _USER.sub("", split_query(url)[0], count=1)
    return unquote(place, errors="surrogateescape") if is_web(url) else without_secrets(place)


def with_user_of(given: str, url: str) -> str:
    """Puts the user name and password of one URL back into another that was `shown`."""
    user = _USER.search(given)
    return url.replace("://", f"://{user[0]}", 1) if user else url


def identity(url: str) -> str:
    """A text for hashing, which differs between objects but not between two signed URLs of one
    object."""
    place, query = split_query(url)
    named = [(each.partition("=")[0].lower(), each) for each in query[1:].split("&")]
    signing = [_SIGNING[name] for name, _ in named if name in _SIGNING]
    kept = [each for name, each in named if not any(s.fullmatch(name) for s in signing)]
    return "\0".join([_PASSWORD.sub(r"\1@", place), *kept])


def join(folder: str, name: str) -> str:
    """The URL of a file in a folder. It keeps the folder's query, which may be a token for all its
    files."""
    place, query = split_query(folder)
    if is_web(folder):
        name = quote(name, errors="surrogateescape")
    scheme, _, path = place.partition("://")
    return f"{scheme}://{posixpath.normpath(f'{path}/{name}')}{query}"


def parent(url: str) -> str:
    place, query = split_query(url)
    return place.rpartition("/")[0] + query


def scrubbed(text: str, secrets: object) -> str:
    """Another library's message, without queries, user names or any string in `secrets`."""
    text = _QUERY.sub("", _USER.sub("", text))
    for secret in sorted(_strings(secrets), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)
