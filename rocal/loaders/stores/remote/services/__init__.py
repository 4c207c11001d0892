"""Single requests to each kind of service that holds objects, with no retries.

fsspec's own reads do not say which version they read. S3 and HTTP do in their replies, and the
Hugging Face Hub's commits never change, so those three are asked through their own clients.
"""

from typing import Any

from rocal.loaders.stores.remote.services.generic import Generic
from rocal.loaders.stores.remote.services.hub import Hub
from rocal.loaders.stores.remote.services.s3 import S3
from rocal.loaders.stores.remote.services.service import Refused, Service
from rocal.loaders.stores.remote.services.web import Web
from rocal.loaders.stores.urls import is_web, scheme_of


def open_service(origin: str, options: dict[str, Any]) -> Service:
    """The service for all URLs that start with `origin`, such as "sftp://me@host:2222"."""
    try:
        import fsspec

        kind = fsspec.get_filesystem_class(scheme := scheme_of(origin))
        if is_web(origin):
            return Web(options)
        if scheme in ("s3", "s3a"):
            return S3(kind, options)
        if scheme == "hf" and origin != "hf://buckets":  # A bucket has no commits.
            return Hub(kind, options)
    except ImportError as error:
        raise Refused(f"{error}. URLs need `pip install 'rocal[remote]'`") from None
    return Generic(kind, origin, options)
