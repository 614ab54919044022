"""Reading over the network: retries, time-outs, credentials and signatures that expire."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from geoaqua.core.errors import InputError, UnreachableError, redact, root_cause

# Seconds before each further try, and seconds of silence after which a try has failed.
PAUSES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
STALL_SECONDS = 30
_LONGEST_PAUSE = 120
_SIGNATURE_MARGIN = timedelta(minutes=5)
_SIGNATURE_KEY = re.compile(r"x-(amz|goog)-.*|s[a-z]{1,4}|signature|expires|.*token|.*key.*|policy")
_GDAL_LOGGERS = ("rasterio._env", "rasterio._err", "rasterio._base", "rasterio._io")
_CDSE_BUCKET = "s3://eodata/"


class TransientError(Exception):
    """A failure that another try may cure, after `pause` seconds if the server names some."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


def is_remote(source: str) -> bool:
    return bool(re.match(r"(https?|s3)://|/vsi(curl|s3)\b", source, re.IGNORECASE))


def is_transient(status: int) -> bool:
    return status in (408, 429) or not 400 <= status < 500


def with_retries[T](source: str, work: Callable[[], T]) -> T:
    for pause in (*PAUSES, None):
        try:
            return work()
        except TransientError as error:
            cause = str(error)
            if pause is not None:
                time.sleep(min(max(pause, error.pause), _LONGEST_PAUSE))
    raise UnreachableError(
        f"{source}: still failing after {len(PAUSES) + 1} tries ({cause}). "
        "Check the connection and run this again."
    )


def fetch_json(url: str, body: dict[str, Any] | None = None) -> Any:
    """GET, or POST if there is a body."""
    import requests

    def fetch() -> Any:
        try:
            method = "GET" if body is None else "POST"
            response = requests.request(method, url, json=body, timeout=STALL_SECONDS)
        except requests.RequestException as error:
            raise TransientError(type(error).__name__) from None
        if not response.ok and is_transient(response.status_code):
            asked = response.headers.get("Retry-After", "")
            raise TransientError(
                f"HTTP {response.status_code}", int(asked) if asked.isdigit() else 0
            )
        if not response.ok:
            raise InputError(
                f"{url}: the server answered HTTP {response.status_code}. Check the address."
            )
        try:
            return response.json()
        except ValueError as error:
            raise InputError(f"{url}: the answer is not JSON ({root_cause(error)}).") from None

    return with_retries(url, fetch)


def unsigned(source: str) -> str:
    """What identifies a remote file: its URL with the query, but without a signature."""
    if not is_remote(source):
        return source
    query = parse_qsl(urlsplit(source).query)
    kept = [pair for pair in query if not _SIGNATURE_KEY.fullmatch(pair[0].lower())]
    is_signed = any(key.lower().endswith(("sig", "signature", "token")) for key, _ in query)
    return f"{source.partition('?')[0]} {kept if is_signed else query}"


def gdal_address(source: str, token_url: str | None) -> str:
    if source.startswith("s3://"):
        return f"/vsis3/{source.removeprefix('s3://')}"
    if token_url:
        source = f"{source.partition('?')[0]}?{_signature(token_url)}"
    return source if source.startswith("/vsi") else f"/vsicurl/{source}"


def gdal_options(source: str) -> dict[str, str]:
    """Our defaults for a remote read, apart from any that the user has set."""
    for name in _GDAL_LOGGERS:
        logging.getLogger(name).addFilter(_without_secrets)
    options = {
        "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
        "GDAL_HTTP_CONNECTTIMEOUT": str(STALL_SECONDS),
        "GDAL_HTTP_LOW_SPEED_TIME": str(STALL_SECONDS),
        "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
        "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    }
    # Without keys GDAL would wait for a cloud machine's metadata service.
    named = {"AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"} & set(os.environ)
    has_keys = named or Path("~/.aws/credentials").expanduser().exists()
    if not has_keys:
        options["AWS_NO_SIGN_REQUEST"] = "YES"
    if source.startswith(_CDSE_BUCKET):
        if not has_keys:
            raise InputError(
                f"{source}: the Copernicus Data Space needs your S3 keys. "
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use another --catalog."
            )
        options["AWS_S3_ENDPOINT"] = "eodata.dataspace.copernicus.eu"
        options["AWS_VIRTUAL_HOSTING"] = "FALSE"
    return {key: value for key, value in options.items() if key not in os.environ}


def _without_secrets(record: logging.LogRecord) -> bool:
    """GDAL's warnings quote a URL with its signature."""
    record.msg, record.args = redact(record.getMessage()), None
    return True


_signatures: dict[str, tuple[str, datetime]] = {}
_signing = threading.Lock()


def _signature(token_url: str) -> str:
    """A Planetary Computer token, fetched when a block is read, so that a long run outlives it."""
    with _signing:
        known = _signatures.get(token_url)
        if not known or known[1] - datetime.now(UTC) < _SIGNATURE_MARGIN:
            answer = fetch_json(token_url)
            known = answer["token"], datetime.fromisoformat(answer["msft:expiry"])
            _signatures[token_url] = known
        return known[0]


def forget_signature(token_url: str) -> None:
    with _signing:
        _signatures.pop(token_url, None)
