"""The checkpoint's file: a checksum, a line of JSON that says what it is a copy of, and a pickle."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from hashlib import file_digest
from io import BufferedRandom, BufferedReader
from pathlib import Path

import msgspec

_CHECKSUM_BYTES = 32


class Unusable(Exception):
    """Why a checkpoint cannot be saved or used."""


class Header(msgspec.Struct, frozen=True):
    seq: int  # the last row of the journal that the engine had taken
    fingerprints: dict[str, str]  # of all that must be the same at a restart, by the words for it


@contextmanager
def writing(path: Path, header: Header) -> Iterator[BufferedRandom]:
    """A file for the pickle, which only its owner can read. It appears at `path` once it is whole."""
    for abandoned in path.parent.glob(f".{escape(path.name)}.*.draft"):
        abandoned.unlink(missing_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")  # a killed daemon's writer may still be at work
    try:
        with os.fdopen(os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b") as file:
            file.write(bytes(_CHECKSUM_BYTES) + msgspec.json.encode(header) + b"\n")
            yield file
            checksum = _checksum(file)
            file.seek(0)
            file.write(checksum)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[tuple[Header, BufferedReader]]:
    """The header, and the file at the start of the pickle. Loading that runs code, so it must be this user's alone."""
    if not path.exists():
        raise Unusable("there is none")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # a named pipe must not block
        found = os.fstat(file.fileno())
        if found.st_uid != os.geteuid() or found.st_mode & 0o077 or not stat.S_ISREG(found.st_mode):
            raise Unusable(f"{path} is not a file that belongs to this user alone")
        if file.read(_CHECKSUM_BYTES) != _checksum(file):
            raise Unusable(f"{path} is damaged")
        file.seek(_CHECKSUM_BYTES)
        yield msgspec.json.decode(file.readline(), type=Header), file


def _checksum(file: BufferedRandom | BufferedReader) -> bytes:
    file.seek(_CHECKSUM_BYTES)
    return file_digest(file, "sha256").digest()
