"""Finding the source of a user's `module:function` without running it."""

import ast
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from refeval.core.digests import digest_of, file_digest
from refeval.core.errors import UserError


def split_reference(reference: str) -> tuple[Path, str, str]:
    """The folder to import from, the module and the function. The module may be written as a path."""
    module, _, function = reference.rpartition(":")
    if module.endswith(".py"):
        return Path(module).resolve().parent, Path(module).stem, function
    return Path.cwd(), module, function


def _files_of(module: str, folders: list[str]) -> Iterator[Path]:
    """The module's file, after those of the packages around it."""
    for part in module.split("."):
        spec = PathFinder.find_spec(part, folders) if part else None
        if spec is None:
            return
        if spec.origin:
            yield Path(spec.origin)
        folders = list(spec.submodule_search_locations or ())


def _imported_files(file: Path, root: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes(), file) if file.suffix == ".py" else ast.Module([], [])
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name, [str(root)])
        elif isinstance(node, ast.ImportFrom):
            base = file.parents[node.level - 1] if node.level else root
            for alias in node.names:
                yield from _files_of(".".join(filter(None, (node.module, alias.name))), [str(base)])


def function_digest(reference: str) -> str:
    """A digest of the module, and of what it imports from its own package or the working folder."""
    root, module, _ = split_reference(reference)
    pending = list(_files_of(module, [str(root), *sys.path]))
    if not pending and (installed := find_spec(module.partition(".")[0])) and installed.origin:
        pending = list(_files_of(module, [str(Path(installed.origin).parents[1])]))  # an editable install
    if not pending:
        raise UserError(f"there is no module {module!r} in the working folder or installed. Check `model`.")
    files: set[Path] = set()
    while pending:
        if (file := pending.pop()) not in files:
            files.add(file)
            pending += _imported_files(file, root)
    return digest_of(sorted(map(file_digest, files)))
