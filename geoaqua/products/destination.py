"""Where results go: a folder, or an S3 prefix by way of a folder."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from geoaqua.core.errors import InputError

if TYPE_CHECKING:
    from geoaqua.products.writer import Written


class Destination:
    """A folder to write in."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def send(self, start: str, overwrite: bool) -> None:
        """Delivers the finished files whose names begin so. In a folder, they are there."""

    def address(self, path: Path) -> Path | str:
        return path

    def located[SomeWritten: "Written"](self, written: SomeWritten) -> SomeWritten:
        """With its files where the user will find them."""
        lists = {key: getattr(written, key) for key in ("files", "kept", "backups")}
        return replace(written, **{key: list(map(self.address, lists[key])) for key in lists})  # type: ignore[arg-type]


def bucket_url(output: str | os.PathLike[str]) -> str | None:
    """`output` as s3://BUCKET/PREFIX, or None for a folder."""
    # A Path has lost one of the slashes.
    found = re.match(r"(?:([a-z][a-z0-9]+):|/vsi(\w+))[/\\]+(.*)", os.fspath(output), re.IGNORECASE)
    if found and (found[1] or found[2]).lower() != "s3":
        raise InputError(f"{output}: results cannot go there. Give a folder or s3://BUCKET/PREFIX.")
    return f"s3://{found[3].rstrip('/')}" if found else None


@contextmanager
def open_destination(
    output: str | os.PathLike[str], *, read_only: bool = False
) -> Iterator[Destination]:
    if url := bucket_url(output):
        from geoaqua.products.mirror import open_mirror

        with open_mirror(url, read_only) as mirror:
            yield mirror
    else:
        yield Destination(Path(output).expanduser())
