"""Lets a user's Python file import the modules beside it, as a script can.

Its folder never joins `sys.path`. Only the source files that its `import` statements lead to are offered,
so the same list says what can run, what a digest must cover and what a run folder must copy.
"""

import ast
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType


def neighbours(file: Path) -> dict[str, Path]:
    """The source of each module beside the file that it imports, directly or not, by dotted name."""
    file, found = file.resolve(), {}
    waiting = list(_imports(file, [])) if file.suffix.lower() == ".py" else []
    for parts in waiting:
        if (name := ".".join(parts)) in found or parts[0] in ("agentgraph", *sys.stdlib_module_names):
            continue
        place = file.parent.joinpath(*parts)
        if source := next(filter(Path.is_file, [place / "__init__.py", place.with_suffix(".py")]), None):
            found[name] = source
            waiting += _imports(source, parts if source.stem == "__init__" else parts[:-1])
    return found


def _imports(source: Path, package: list[str]) -> Iterator[list[str]]:
    """Every dotted name that may be a module, and the packages on the way to it."""
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError, RecursionError):  # running it reports the mistake
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        start = []
        if isinstance(node, ast.ImportFrom):
            start = package[: max(0, len(package) + 1 - node.level)] if node.level else []
            start += node.module.split(".") if node.module else []
        for alias in node.names:
            parts = [*start, *alias.name.split(".")]
            yield from (parts[:depth] for depth in range(1, len(parts) + 1))


class _SourceLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Never from `__pycache__`, which nobody reviews."""
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder:
    def __init__(self) -> None:
        self.offered: dict[str, tuple[Path, bytes]] = {}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.offered:
            is_folder = any(module.startswith(f"{name}.") for module in self.offered)
            return ModuleSpec(name, None, is_package=True) if is_folder else None
        source = self.offered[name][0]
        return spec_from_file_location(
            name,
            source,
            loader=_SourceLoader(name, str(source)),
            submodule_search_locations=[] if source.stem == "__init__" else None,
        )


_finder = _Finder()


def is_neighbour(module: str) -> bool:
    return module in _finder.offered


def offer(file: Path) -> tuple[bytes, ...]:
    """Makes the file's neighbours importable, and returns their sources.

    If one was edited, or another folder's module has its name, all of them are imported afresh.
    """
    wanted = {name: (source, source.read_bytes()) for name, source in neighbours(file).items()}
    if any(_finder.offered.get(name, entry) != entry for name, entry in wanted.items()):
        stale = {name.partition(".")[0] for name in wanted}
        for name in [name for name in sys.modules if name.partition(".")[0] in stale]:
            del sys.modules[name]
    _finder.offered |= wanted
    if wanted and _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    return tuple(text for _, text in wanted.values())
