"""The errors that users see: one line naming the input, the cause and the fix."""

import re

_URL_SECRETS = re.compile(r"(?<=://)[^/\s@]+@|(?:(?<=/vsicurl)|(?<=\S))\?[^\s'\"]*=[^\s'\"]*")


def redact(text: object) -> str:
    """Text without the passwords and signatures that URLs carry."""
    return _URL_SECRETS.sub("", str(text))


class GeoaquaError(Exception):
    """A failure that the user can act on."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(redact(message).splitlines()))


class InputError(GeoaquaError, ValueError):
    """A file, model or option cannot be used as given."""


class UnreachableError(InputError):
    """A remote input keeps failing, but may work later."""


class OutputError(GeoaquaError, OSError):
    """A result cannot be written."""


class BusyError(OutputError):
    """Another run is writing the same files."""


class DeviceError(GeoaquaError):
    """A GPU has too little memory. The input is not at fault, so its saved blocks stay."""


class ClusterError(GeoaquaError):
    """A cluster cannot be reached, or has lost the work."""


def root_cause(error: BaseException) -> str:
    """The innermost message of a chain; GDAL's outer ones only say "see previous exception"."""
    while error.__cause__ is not None:
        error = error.__cause__
    message = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    line = redact((message.strip().splitlines() or [type(error).__name__])[0].rstrip("."))
    return line if len(line) < 240 else f"{line[:100]} ... {line[-100:]}"  # Some quote whole SQL.
