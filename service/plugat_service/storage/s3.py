"""The store in an S3 bucket: a key is an object. boto3 finds the endpoint, region and credentials."""

import random
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import boto3
import botocore.config
from botocore import exceptions
from botocore.response import StreamingBody

from plugat.errors import InputError
from plugat_service.errors import StoreError
from plugat_service.storage.keys import Entry, Keys, check_key

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client
    from types_boto3_s3.type_defs import ListObjectsV2OutputTypeDef

Result = TypeVar("Result")

TRIES = 3
TIMEOUT_S = 5.0  # the longest silence in one try
_UPLOAD_TIMEOUT_S = 60.0  # a server may take a while to acknowledge a large file
_LARGE_BYTES = 2**20
_WAIT_IN_OUTAGE_S = 1.0
_PAGE_KEYS = 1000
_NETWORK_ERRORS = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
# 409 is a conflict with a conditional write that is still in progress.
_PASSING_STATUSES = (408, 409, 429, 500, 502, 503, 504)
_PASSING_CODES = ("RequestTimeout",)  # it comes with a 400
_AFTER_429_S = 1.0  # Cloudflare R2 takes one write a second for each key
_PERMISSIONS = {
    "GetObject": "s3:GetObject and s3:ListBucket, and kms:Decrypt if the bucket is encrypted with KMS",
    "HeadObject": "s3:GetObject",
    "PutObject": "s3:PutObject, and kms:GenerateDataKey if the bucket is encrypted with KMS",
    "DeleteObject": "s3:DeleteObject",
    "ListObjectsV2": "s3:ListBucket",
}


class S3Keys(Keys):
    def __init__(self, url: str) -> None:
        self._bucket, _, prefix = url.partition("://")[2].strip("/").partition("/")
        if not self._bucket or set(self._bucket) & set("@:") or "?" in prefix:
            # The URL is not shown, since it may hold a secret.
            raise InputError(
                "An S3 store looks like s3://BUCKET/PREFIX. Give credentials and an endpoint in the usual "
                "variables, such as AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL."
            )
        self._prefix = prefix and f"{prefix}/"
        self.location = f"s3://{self._bucket}/{prefix}".rstrip("/")
        self.scratch_folder = Path(tempfile.gettempdir())
        self._outage: str | None = None  # its message
        self._one_at_a_time = threading.Lock()
        try:
            session = boto3.Session()
            self._client, self._uploader = _client(session, TIMEOUT_S), _client(session, _UPLOAD_TIMEOUT_S)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise InputError(f"Cannot use {self.location} as the store: {error}") from None

    def prepare(self) -> None:
        key = f"checks/{secrets.token_hex(12)}"
        try:
            self.put(key, b"first")
            try:
                honoured = not self.put_if_absent(key, b"second") and self.get(key) == b"first"
            except StoreError as error:
                if _status(error.__cause__) not in (400, 501):
                    raise
                honoured = False
            self.delete(key)
        except StoreError as error:
            raise StoreError(f"Cannot use {self.location} as the store. {error}") from None
        if not honoured:
            raise StoreError(
                f"The server of {self.location} does not honour conditional writes (If-None-Match), so two "
                "replicas could overwrite each other's changes. Use a server that does, or a folder."
            )

    def get(self, key: str, *, max_bytes: int | None = None) -> bytes | None:
        part: dict[str, Any] = {} if max_bytes is None else {"Range": f"bytes=0-{max_bytes - 1}"}
        try:
            return self._read(key, lambda body: body.read(), **part)
        except StoreError as error:
            if _status(error.__cause__) == 416:  # an empty object has no range
                return b""
            raise

    def fetch_to(self, key: str, path: Path) -> bool:
        def download(body: StreamingBody) -> bool:
            with path.open("wb") as file:
                shutil.copyfileobj(body, file, 2**20)
            return True

        return bool(self._read(key, download))

    def put(self, key: str, content: bytes | Path, *, urgent: bool = False) -> None:
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        client = self._uploader if size > _LARGE_BYTES else self._client

        def upload() -> None:
            with content.open("rb") if isinstance(content, Path) else nullcontext(content) as body:
                client.put_object(**self._object(key), Body=body)

        self._retrying(upload, writing=True)

    def put_if_absent(self, key: str, content: bytes, *, urgent: bool = False) -> bool:
        mark, tries = secrets.token_hex(12), 0

        def claim() -> bool:
            nonlocal tries
            tries += 1
            try:
                self._client.put_object(
                    **self._object(key), Body=content, IfNoneMatch="*", Metadata={"writer": mark}
                )
            except exceptions.ClientError as error:
                if _status(error) != 412:
                    raise
                if tries == 1:
                    return False
                # The object may be our own, from a try whose reply was lost.
                metadata = self._client.head_object(**self._object(key))["Metadata"]
                return mark in metadata.values()
            return True

        return self._retrying(claim, writing=True)

    def list(self, prefix: str) -> Sequence[Entry]:
        entries = (
            Entry(item["Key"].removeprefix(self._prefix), item["Size"], item["LastModified"])
            for page in self._pages(prefix)
            for item in page.get("Contents", ())
            if not item["Key"].endswith("/")  # some tools make such objects to stand for folders
        )
        return sorted(entries, key=lambda entry: entry.key)

    def folders(self, prefix: str) -> Sequence[str]:
        pages = self._pages(prefix, Delimiter="/")
        found = (item["Prefix"] for page in pages for item in page.get("CommonPrefixes", ()))
        return sorted({name.removeprefix(self._prefix + prefix).rstrip("/") for name in found})

    def delete(self, key: str) -> None:
        self._retrying(lambda: self._client.delete_object(**self._object(key)), writing=True)

    def _object(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + check_key(key)}

    def _read(self, key: str, take: Callable[[StreamingBody], Result], **options: Any) -> Result | None:
        """None if the key is absent."""

        def read() -> Result | None:
            with suppress(self._client.exceptions.NoSuchKey):
                return take(self._client.get_object(**self._object(key), **options)["Body"])
            return None

        return self._retrying(read)

    def _pages(self, prefix: str, **query: Any) -> Sequence["ListObjectsV2OutputTypeDef"]:
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket,
            Prefix=self._prefix + prefix,
            PaginationConfig={"PageSize": _PAGE_KEYS},
            **query,
        )
        found = self._retrying(lambda: tuple(pages))
        # A server that is shutting down can list no keys, with a 200. Then it lacks the known key too.
        if self.known_key and not all(page.get("Contents") or page.get("CommonPrefixes") for page in found):
            if prefix == self.known_key:
                raise StoreError(f"S3 is down, or {self.location} was deleted: it does not list {prefix}.")
            self._pages(self.known_key)
        return found

    def _retrying(self, request: Callable[[], Result], *, writing: bool = False) -> Result:
        """boto3's own retries would miss a body that is cut short, and would hide a lost reply from us."""
        with self._turn():
            least_pause_s = 0.0
            for number in range(TRIES):
                time.sleep(number * random.uniform(least_pause_s, 2 * least_pause_s + 0.2))
                try:
                    result = request()
                except (exceptions.BotoCoreError, exceptions.ClientError) as error:
                    cause = _cause(error)
                    least_pause_s = _AFTER_429_S if _status(error) == 429 else 0.0
                    if not _may_pass(error):
                        self._outage = None
                        raise StoreError(f"The request to S3 was refused: {cause}.") from error
                else:
                    self._outage = None
                    return result
            self._outage = message = f"S3 is down or too slow ({cause})."
        raise StoreError(f"{message} The write may or may not have been made." if writing else message)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """In an outage, one request at a time waits for S3. The others fail soon, and free their threads."""
        if (message := self._outage) is None:
            yield
        elif self._one_at_a_time.acquire(timeout=_WAIT_IN_OUTAGE_S):
            try:
                yield
            finally:
                self._one_at_a_time.release()
        else:
            raise StoreError(message)


def _client(session: boto3.Session, timeout_s: float) -> "S3Client":
    config = botocore.config.Config(
        connect_timeout=TIMEOUT_S,
        read_timeout=timeout_s,
        retries={"total_max_attempts": 1},
        max_pool_connections=64,
        # Many servers other than Amazon's do not know its newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    client: S3Client = session.client("s3", config=config)
    return client


def _may_pass(error: Exception) -> bool:
    if isinstance(error, exceptions.ClientError):
        return _status(error) in _PASSING_STATUSES or _code(error) in _PASSING_CODES
    return isinstance(error, _NETWORK_ERRORS)


def _cause(error: Exception) -> str:
    """S3's own message is left out, since it can name the account and its keys."""
    if isinstance(error, exceptions.NoCredentialsError):
        return "no credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    if not isinstance(error, exceptions.ClientError):
        return type(error).__name__
    cause = f"{_code(error)}, for {error.operation_name}"
    if _code(error) in ("AccessDenied", "403"):
        return f"{cause}. That needs {_PERMISSIONS[error.operation_name]}"
    return cause


def _code(error: exceptions.ClientError) -> str:
    return error.response.get("Error", {}).get("Code") or f"status {_status(error)}"


def _status(error: BaseException | None) -> int | None:
    if not isinstance(error, exceptions.ClientError):
        return None
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
