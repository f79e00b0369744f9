"""This module reaches files by their URLs: object stores through pyarrow's file systems, and HTTP through urllib."""

import base64
import dataclasses
import http.client
import urllib.parse
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from orefold._errors import Error, InputError
from orefold._sources.file_versions import changed_while_read

if TYPE_CHECKING:
    import pyarrow.fs

_STEP_BYTES = 1 << 23
_TIMEOUT_SECONDS = 60


def shown_url(url: str) -> str:
    """Returns the URL without its password and its query, which may hold a token. Messages and cubes get only this."""
    parts = urllib.parse.urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


@contextmanager
def _errors_naming(url: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (OSError, ValueError, pa.ArrowException, http.client.HTTPException) as error:
        cause = str(error).replace(url, shown_url(url))
        parts = urllib.parse.urlsplit(url)
        for secret in filter(None, (parts.query, parts.password)):
            cause = cause.replace(secret, "...")
        raise InputError(f"{shown_url(url)} cannot be read: {cause}") from None


@dataclasses.dataclass(frozen=True)
class HttpFile:
    """This file can only be downloaded whole, since a server need not serve ranges."""

    url: str = dataclasses.field(repr=False)

    def chunks(self) -> Iterator[bytes]:
        parts = urllib.parse.urlsplit(self.url)
        login, _, host = parts.netloc.rpartition("@")
        address = urllib.parse.quote(parts._replace(netloc=host).geturl(), safe="%/:=&?~#+!$,;'@()*[]")
        with _errors_naming(self.url):
            request = urllib.request.Request(address)
            if login:  # A redirect to another host must not get the password.
                token = base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()
                request.add_unredirected_header("Authorization", f"Basic {token}")
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                yield from iter(lambda: response.read(_STEP_BYTES), b"")
                if response.length:
                    raise InputError(f"{shown_url(self.url)} was cut off, {response.length:,} bytes before its end.")


@dataclasses.dataclass(frozen=True)
class StoredObject:
    """This is a file in an object store such as S3, as it was when it was listed. It can be read in ranges."""

    url: str = dataclasses.field(repr=False)
    filesystem: Any = dataclasses.field(repr=False)
    key: str
    size: int
    modified: int | None

    def open(self) -> pa.NativeFile:
        with _errors_naming(self.url):
            return self.filesystem.open_input_file(self.key)

    def chunks(self) -> Iterator[bytes]:
        with self.open() as file, _errors_naming(self.url):
            yield from iter(lambda: file.read(_STEP_BYTES), b"")
        self.require_intact()

    def require_intact(self) -> None:
        with _errors_naming(self.url):
            now = self.filesystem.get_file_info(self.key)
        if (now.size, _seconds(now)) != (self.size, self.modified):
            raise changed_while_read(shown_url(self.url))


def _seconds(status: "pyarrow.fs.FileInfo") -> int | None:
    """Returns the time of the last change in whole seconds, since a listing has finer times than one object's head."""
    return status.mtime_ns and int(status.mtime_ns // 10**9)


def objects_under(url: str) -> dict[str, StoredObject]:
    """Lists the files below a folder by their relative paths. The URL of one file gives that, under an empty path."""
    import pyarrow.fs

    with _errors_naming(url):
        filesystem, root = pyarrow.fs.FileSystem.from_uri(url.replace(" ", "%20"))
        status = filesystem.get_file_info(root := root.rstrip("/"))
        is_folder = status.type == pyarrow.fs.FileType.Directory
        found = filesystem.get_file_info(pyarrow.fs.FileSelector(root, recursive=True)) if is_folder else [status]
    parts, objects = urllib.parse.urlsplit(url), {}
    for each in filter(lambda each: each.is_file, found):
        own = parts._replace(path=parts.path.rstrip("/") + each.path[len(root) :]).geturl()
        objects[each.path[len(root) + 1 :]] = StoredObject(own, filesystem, each.path, each.size, _seconds(each))
    return objects
