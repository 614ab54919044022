"""A prefix in S3: its objects, and the lease that keeps two runs apart."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, NamedTuple

from geoaqua.core.errors import BusyError, InputError, OutputError, root_cause
from geoaqua.products.output_folder import backup_path

try:
    import boto3
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError
except ImportError:
    raise InputError('writing to S3 needs boto3. Run: pip install "geoaqua[s3]"') from None

LEASE_SECONDS = 120
_LEASE = ".geoaqua.lock"
_OURS = {"written-by": "geoaqua"}
_CONTENT_TYPES = {".html": "text/html", ".json": "application/json", ".tif": "image/tiff"}


class Stored(NamedTuple):
    etag: str
    size: int


class Bucket:
    """Credentials and the endpoint are found as by any AWS tool, such as in AWS_ENDPOINT_URL."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._name, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._is_ousted = False
        with self._asking():
            self._s3 = boto3.session.Session().client("s3")

    def objects(self) -> dict[str, Stored]:
        with self._asking():
            pages = self._s3.get_paginator("list_objects_v2").paginate(
                Bucket=self._name, Prefix=self._prefix
            )
            return {
                entry["Key"].removeprefix(self._prefix): Stored(entry["ETag"], entry["Size"])
                for page in pages
                for entry in page.get("Contents", [])
            }

    def describe(self, name: str) -> tuple[str | None, bool]:
        """The object's ETag, or None if there is none, and whether geoaqua put it there."""
        with self._asking(), _unless(404):
            head = self._s3.head_object(**self._at(name))
            return head["ETag"], {k.lower(): v for k, v in head["Metadata"].items()} == _OURS
        return None, False

    def download(self, name: str, path: Path) -> None:
        with self._asking():
            self._s3.download_file(**self._at(name), Filename=str(path))

    def upload(self, path: Path, name: str) -> str:
        """Returns the ETag. S3 shows an object only once all of it has arrived."""
        if self._is_ousted:
            raise OutputError(f"{self.url}: another run took over while this one was cut off.")
        kind = _CONTENT_TYPES.get(path.suffix, "application/octet-stream")
        with self._asking():
            extra = {"Metadata": _OURS, "ContentType": kind}
            self._s3.upload_file(str(path), **self._at(name), ExtraArgs=extra)
        return self.describe(name)[0] or ""

    def back_up(self, name: str) -> None:
        with self._asking():
            self._s3.copy(self._at(name), **self._at(backup_path(Path(name)).as_posix()))

    def delete(self, name: str) -> None:
        with self._asking():
            self._s3.delete_object(**self._at(name))

    @contextmanager
    def lease(self, holder: str) -> Iterator[None]:
        """A killed run's lease runs out, or passes at once to a run of the same `holder`."""
        busy = BusyError(
            f"{self.url}: another run is writing there. Let it end, or use another prefix. "
            f"A killed run is forgotten after {LEASE_SECONDS} s."
        )
        condition, etag = {"IfNoneMatch": "*"}, None
        with self._asking():
            with _unless(404):
                held = self._s3.get_object(**self._at(_LEASE))
                # By the server's clock, since those of two machines may differ.
                now = parsedate_to_datetime(held["ResponseMetadata"]["HTTPHeaders"]["date"][:29])
                is_live = (now - held["LastModified"]).total_seconds() < LEASE_SECONDS
                if held["Body"].read() != holder.encode() and is_live:
                    raise busy
                condition = {"IfMatch": held["ETag"]}
            with _unless(409, 412):
                etag = self._s3.put_object(**self._at(_LEASE), Body=holder, **condition)["ETag"]
        if etag is None:
            raise busy
        ended = threading.Event()
        renewing = threading.Thread(target=self._renew, args=(holder, etag, ended), daemon=True)
        renewing.start()
        try:
            yield
        finally:
            ended.set()
            renewing.join()
            if not self._is_ousted:
                with suppress(OutputError):
                    self.delete(_LEASE)

    def _renew(self, holder: str, etag: str, ended: threading.Event) -> None:
        while not self._is_ousted and not ended.wait(LEASE_SECONDS / 4):
            with suppress(BotoCoreError, ClientError):  # The next try may get through.
                with _unless(404, 412):
                    etag = self._s3.put_object(**self._at(_LEASE), Body=holder, IfMatch=etag)[
                        "ETag"
                    ]
                    continue
                self._is_ousted = True

    def _at(self, name: str) -> dict[str, Any]:
        return {"Bucket": self._name, "Key": self._prefix + name}

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            raise OutputError(
                f"{self.url}: S3 failed ({root_cause(error)}). Check the bucket, your AWS "
                "credentials and AWS_ENDPOINT_URL, and run this again."
            ) from None


@contextmanager
def _unless(*statuses: int) -> Iterator[None]:
    """Leaves the block quietly on one of these HTTP statuses, where the bucket exists."""
    try:
        yield
    except ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        if status not in statuses or error.response["Error"].get("Code") == "NoSuchBucket":
            raise
