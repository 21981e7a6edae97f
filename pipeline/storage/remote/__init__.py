"""Places behind a URL. HDFS and HTTP have modules of their own; every other scheme goes through its fsspec driver."""

import re
from collections.abc import Mapping
from typing import Any

from pipeline.errors import how_to_install
from pipeline.storage.places import Place
from pipeline.storage.remote import credentials
from pipeline.storage.remote.drivers import RemotePlace, locate_with_driver

__all__ = ["RemotePlace", "locate_url"]

_EXTRAS = {
    "s3": ["s3", "s3a", "s3n"],
    "gcs": ["gs", "gcs"],
    "azure": ["abfs", "abfss", "az"],
    "hdfs": ["hdfs", "viewfs"],
    "http": ["http", "https", "webhdfs"],
}


def locate_url(url: str, options: Mapping[str, Any]) -> Place:
    scheme, secrets = re.split(":/", url)[0], credentials.find(url, options)
    extra = next((extra for extra, schemes in _EXTRAS.items() if scheme in schemes), None)
    try:
        if extra == "hdfs":
            from pipeline.storage.remote.hdfs import locate_hdfs

            return locate_hdfs(url, options, secrets)
        with credentials.hidden(credentials.hide_in_url(url), secrets):
            if scheme in ("http", "https"):
                from pipeline.storage.remote.http import locate_http

                return locate_http(url, options, secrets)
            # Threads share a driver, and one could fill its cache with a listing from before another's write.
            return locate_with_driver(url, {**options, "use_listings_cache": False} if extra else options, secrets)
    except ImportError as error:
        remedy = f"{how_to_install(extra)} ({error})" if extra else error
        raise ImportError(f"{scheme}:// needs a driver: {remedy}") from None
