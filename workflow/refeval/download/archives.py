"""Unpacking zip archives inside their own folder."""

import shutil
import stat
import zipfile
import zlib
from fnmatch import fnmatch
from pathlib import Path

from refeval.core.errors import UserError
from refeval.core.progress import tracked
from refeval.files.atomic import replacing


def check_zip(archive: Path) -> None:
    if not zipfile.is_zipfile(archive):
        raise UserError("it is not a whole zip archive")


def unpack(archive: Path, folder: Path, pattern: str = "*") -> None:
    """Unpack the members whose names match. Each appears whole, so a second call goes on from the first."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = [member for member in zipped.infolist() if not member.is_dir()]
            _check_members(archive, members, folder)
            for member in tracked([m for m in members if fnmatch(m.filename, pattern)], archive.name):
                target = folder / member.filename
                if not target.exists():
                    with replacing(target) as part, zipped.open(member) as source, part.open("wb") as file:
                        shutil.copyfileobj(source, file)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{archive}: the archive is damaged ({error}). Delete it and run again.") from None


def _check_members(archive: Path, members: list[zipfile.ZipInfo], folder: Path) -> None:
    root = folder.resolve()
    for member in members:
        if stat.S_ISLNK(member.external_attr >> 16) or not (root / member.filename).resolve().is_relative_to(
            root
        ):
            raise UserError(f"{archive}: its member {member.filename!r} points outside the archive's folder.")
