"""What every store of results needs: a folder, safe writes, and a fingerprint of the code."""

import ast
import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).parent

# A result may change with these. They are compared by release (2.4, not 2.4.6) and not by build,
# so that a run resumes on any machine that has the project's pinned environment.
LIBRARIES = ("cvxpy", "highspy", "numba", "numpy", "scipy", "sklearn", "xgboost")

# Where data came from and where a result is kept do not change the result: a data set counts by
# its hash, and by the code that scales and splits it.
STANDS_FOR = {"advrepro.datasets": ["advrepro.datasets.views"], "advrepro.storage": []}


def cache_folder() -> Path:
    """Where downloads and trained models are kept: ADVREPRO_CACHE, or the user's cache."""
    return Path(os.environ.get("ADVREPRO_CACHE") or platformdirs.user_cache_dir("advrepro"))


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds.

    A reader sees the old file or the new one, whatever kills the writer or fills the disk.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write the whole of `content` (text as UTF-8), or leave `path` as it was."""
    with atomic_path(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


@cache
def code_fingerprint(module: str) -> str:
    """A hash of an advrepro module and of those that it imports, directly or not.

    Comments, docstrings, annotations, layout and the order of imports do not count. The releases
    of the numerical libraries that those modules import do.
    """
    modules, libraries = dependencies(module)
    digest = hashlib.sha256()
    for name in sorted(modules):
        digest.update(f"{name}\n{_parse(name)[0]}\n".encode())
    for name in sorted(libraries):
        digest.update(f"{name} {_release(name)}\n".encode())
    return digest.hexdigest()[:16]


def dependencies(module: str) -> tuple[set[str], set[str]]:
    """The advrepro modules and the numerical libraries that `module` needs, itself included."""
    if _source(module) is None:
        raise ValueError(f"{module} is not a module of advrepro, so its code cannot be tracked.")
    modules, libraries, waiting = set(), set(), [module]
    while waiting:
        name = waiting.pop()
        if name in modules:
            continue
        modules.add(name)
        for imported in _parse(name)[1]:
            top = imported.split(".")
            if top[0] in LIBRARIES:
                libraries.add(top[0])
            elif top[0] == "advrepro" and _source(imported):
                waiting += STANDS_FOR.get(".".join(top[:2]), [imported])
    return modules, libraries


def drop_stale_kernels() -> None:
    """Forget compiled code that is older than a kernel which it may call.

    Numba notices an edit to a function's own file only, and would go on running the old callee.
    """
    newest = max(path.stat().st_mtime for path in PACKAGE.rglob("*.py"))
    for index in PACKAGE.rglob("__pycache__/*.nbi"):
        folder = index.parents[1].relative_to(PACKAGE)
        module = ".".join(["advrepro", *folder.parts, index.name.split(".")[0]])
        with suppress(OSError):  # Another run may have removed it first.
            compiled = index.stat().st_mtime
            if compiled < newest and _source(module) and compiled < _last_kernel_edit(module):
                index.unlink()


def _last_kernel_edit(module: str) -> float:
    kernels = [name for name in dependencies(module)[0] if "numba" in _parse(name)[1]]
    return max((path.stat().st_mtime for path in map(_source, kernels) if path), default=0)


def _release(library: str) -> str:
    # Importing a library takes far longer than reading its metadata, which conda may leave out.
    from importlib.metadata import PackageNotFoundError, version

    try:
        full = version({"sklearn": "scikit-learn"}.get(library, library))
    except PackageNotFoundError:
        full = import_module(library).__version__
    return ".".join(full.split(".")[:2])


def _source(module: str) -> Path | None:
    top, *parts = module.split(".")
    base = PACKAGE.joinpath(*parts)
    paths = [base / "__init__.py", base.with_suffix(".py")] if top == "advrepro" else []
    # Comparing names keeps `from .forest import Forest` right where file names ignore case.
    return next((path for path in paths if path in path.parent.glob("*.py")), None)


@cache
def _parse(module: str) -> tuple[str, frozenset[str]]:
    """A module's code in a canonical form, and the names of the modules that it imports."""
    path = _source(module)
    assert path is not None
    package = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
    tree = ast.parse(path.read_bytes())
    imported, bindings = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
            bindings |= {(alias.name, alias.asname or "") for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) + 1 - node.level] if node.level else []
            base = ".".join([*parent, *filter(None, [node.module])])
            for alias in node.names:
                child = f"{base}.{alias.name}"
                imported.add(child if _source(child) else base)
                bindings.add((child, alias.asname or ""))
    return f"{sorted(bindings)}{_canonical(tree)}", frozenset(imported)


def _canonical(node: object) -> str:
    """Like `ast.dump`, whose text differs between versions of Python."""
    if isinstance(node, list):
        return "[" + ",".join(filter(None, map(_canonical, node))) + "]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if docstring or isinstance(node, ast.Import | ast.ImportFrom):
        return ""
    fields = [
        f"{name}={_canonical(value)}"
        for name, value in ast.iter_fields(node)
        if name not in ("annotation", "returns") and value is not None and value != []
    ]
    return f"{type(node).__name__}({','.join(fields)})"
