"""Writes that leave either the whole new file or the old one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest, sha256
from pathlib import Path

from agentgraph.errors import InputError, RunError
from agentgraph.neighbours import neighbours

MANIFEST = "run.json"  # marks a run folder
PLOT_MARK = "agentgraph --plot"  # in the metadata of a picture that a command drew


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Explains a full disk or a missing permission."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Could not write {path}: {error.strerror or error}. "
            "Check its folder's free space and permissions, then run the same command again."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes `path`'s place only if the block ends well."""
    if path.is_symlink() and path.with_name(MANIFEST).exists():
        with writing(path):  # a run folder may be someone else's, and its links could lead anywhere
            path.unlink()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():  # a pipe or a device must be written to, not replaced
        yield path
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def refuse_overwrite(out: Path, *inputs: object) -> None:
    """An output must not land on one of the command's own inputs."""
    for source in inputs:
        if isinstance(source, str | Path) and out.resolve() == Path(source).resolve():
            raise InputError(
                f"Writing to {out} would destroy one of this command's inputs. Name another file."
            )


def digest(source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return sha256(source).hexdigest()
    with source.open("rb") as file:
        return file_digest(file, sha256).hexdigest()


def code_digest(file: Path) -> str:
    """A Python file counts together with the neighbours that it imports."""
    own, imported = digest(file), [(name, digest(source)) for name, source in neighbours(file).items()]
    return digest(ascii((own, imported)).encode()) if imported else own
