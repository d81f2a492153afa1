"""Writing files so that a crash, a full disk or a second writer never leaves half of one."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def atomic_path(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary name with the same extensions, and move it onto `path` on success.

    A `durable` file reaches the disk first, so that not even a power cut loses both versions.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary
        if durable:
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(folder: Path) -> None:
    """Delete the temporary files of a writer that was killed. No other writer may be at work in `folder`."""
    for leftover in folder.glob(f".{'[0-9a-f]' * 8}-*"):
        leftover.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON: a value that is not defined must be None, not NaN."""
    write_text(path, json.dumps(content, indent=2, allow_nan=False, default=os.fspath) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def fingerprint(content: Any) -> str:
    """A stable digest of anything that JSON can hold."""
    text = json.dumps(content, sort_keys=True, default=os.fspath)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def cache_folder() -> Path:
    """Where decoded and prepared scans are kept. Only its owner can enter it: it holds patients' pixels."""
    shared = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    folder = Path(os.environ.get("RFSEG_CACHE") or shared / "rfseg").expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def expanded(path: str | Path) -> Path:
    """With a leading `~` as the home folder. `Path.expanduser` raises on a name like `~scans`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
