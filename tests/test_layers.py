"""A file imports only from the layers below it, and no files import each other in a circle."""

import ast
import re
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON, CORE, BINDING = "python/tercet", "crates/tercet/src", "crates/tercet-python/src"

# All that is in a folder, from the bottom up. Those on either side of a `|` don't use each other.
LAYERS = {
    PYTHON: "_native | _carriers < _convert _dates < _origin < _per_row | _timeseries | _groups"
    " < _labelled | _operators < _frameworks < _progress"
    " < _distance _index | _logits _sampler _sampling | _integrate _series | _settings < __init__ < compat",
    f"{PYTHON}/_operators": "formula < operator < distance | sampling | integration series < __init__",
    f"{PYTHON}/_frameworks": "rewriters | library < gpu | callback"
    " < cupy | dask | jax | mindspore | paddle | tensorflow | torch < __init__",
    f"{PYTHON}/_frameworks/dask": "operands < graph"
    " < covariance pairs distance neighbours | sampling | joins segments integration series < __init__",
    BINDING: "errors < call < operators | python < cuda | xla | index < function < lib",
    f"{BINDING}/operators": "distance | sampling | integrate < mod",
    CORE: "error runtime < distance | sampling | integrate < cuda lib",
    f"{CORE}/runtime": "element < environment < simd < exec < array < cuda < mod",
    f"{CORE}/distance": "tuning < operands < pairing < kernel < metrics < options < parameters < call"
    " < engine < pairwise | search | gradient < index | cuda < mod",
    f"{CORE}/distance/search": "request part sorting mask < top_k | radius < collector"
    " < refine embedding duplicates < tiles | codes | tree < costs < filter < searcher < driver"
    " < results < api tests < mod",
    f"{CORE}/sampling": "tuning per_row philox rows < multinomial | logits < cuda < mod",
    f"{CORE}/integrate": "tuning curve options operand problem lines steps gaps simpson tile"
    " < forward | backward < api cuda < runs < mod",
    f"{CORE}/integrate/runs": "run reorder < order walk < bins | groups | sums | gradient < api < mod",
}


@cache
def read(folder, *suffixes):
    """Each file's text, by its path without the suffix."""
    paths = [path for path in (ROOT / folder).rglob("*") if path.suffix in suffixes]
    return {path.relative_to(ROOT).with_suffix("").as_posix(): path.read_text("utf-8") for path in paths}


@cache
def import_statements(text):
    """Those inside functions count too."""
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Import | ast.ImportFrom)]


def python_imports(sources):
    for file, text in sources.items():
        for node in import_statements(text):
            start = file.split("/")[: -node.level] if getattr(node, "level", 0) else ["python"]
            for alias in node.names:
                path = [
                    *start,
                    *f"{getattr(node, 'module', None) or ''} {alias.name}".replace(".", " ").split(),
                ]
                files = ["/".join(part) + end for part in (path, path[:-1]) for end in ("", "/__init__")]
                yield from [(file, found) for found in files if found in sources][:1]


@cache
def rust_paths(text):
    """The `use` lines and the other paths, outside comments, strings and unit tests."""
    text = re.sub(r"""'\\?"'|//.*|"(?:\\[\s\S]|[^"\\])*\"""", "", text)
    text = re.sub(r"(?ms)^#\[cfg\(test\)\]\nmod \w+ \{.*?^\}", "", text)
    # An inline module counts as part of its file.
    text = re.sub(
        r"(?ms)^(pub\S* )?mod \w+ \{.*?^\}", lambda m: re.sub(r"(?<!:)super::", "self::", m[0]), text
    )
    use = re.compile(r"(pub(?:\(.*?\))? )?\buse ([^;]+);")
    paths = set(re.findall(r"\b\w+(?:::\w+)+", use.sub("", text)))
    return use.findall(text), tuple(path.split("::") for path in paths)


def use_paths(tree):
    """The name and path of each leaf of a `use` tree."""
    while (start := tree.rfind("{")) >= 0:
        end, prefix = tree.index("}", start), re.search(r"[\w:]*$", tree[:start])
        leaves = [prefix[0] + leaf.strip() for leaf in tree[start + 1 : end].split(",") if leaf.strip()]
        tree = tree[: prefix.start()] + ",".join(leaves) + tree[end + 1 :]
    for leaf in tree.split(","):
        path, _, alias = leaf.strip().partition(" as ")
        parts = path.removesuffix("::self").split("::")
        yield alias or parts[-1], parts


def rust_imports(sources, crate):
    """Each name leads to the file that defines it. `mod` and `pub use` lines are no imports."""
    files = {re.sub("/(mod|lib)$", "", file): file for file in sources if not file.endswith("/tests")}
    names, globs, used = {module: {} for module in files}, {module: [] for module in files}, {}
    for module, file in files.items():
        uses, used[module] = rust_paths(sources[file])
        for is_public, tree in uses:
            for name, path in use_paths(tree):
                globs[module].append(path[:-1]) if name == "*" else names[module].update({name: path})
                used[module] += () if is_public else (path,)

    def resolve(module, path, seen=()):
        """The module that a path ends in, or None outside the crate, and whether it names an item."""
        for place, name in enumerate(path):
            if name in ("crate", "super", "self"):
                module = {"crate": crate, "super": module.rpartition("/")[0], "self": module}[name]
            elif f"{module}/{name}" in files:
                module += f"/{name}"
            elif name in names[module] and (module, name) not in seen:
                module, is_item = resolve(module, names[module][name], (*seen, (module, name)))
                if is_item:
                    return module, True
            else:
                others = [resolve(module, glob)[0] for glob in globs[module]] if place else []
                defines = re.compile(rf"\b(struct|enum|trait|type|fn|const|static) {re.escape(name)}\b")
                found = (other for other in others if other and defines.search(sources[files[other]]))
                return next(found, module if place else None), True
        return module, False

    for module, paths in used.items():
        ends = (resolve(module, path) for path in paths)
        yield from ((files[module], files[end]) for end, is_item in ends if end and is_item)


def place(folder, entry):
    for level, layer in enumerate(LAYERS[folder].split("<")):
        for column, group in enumerate(layer.split("|")):
            if entry in group.split():
                return level, column
    raise AssertionError(f"{folder}/{entry} has no place in LAYERS")


def violations(imports):
    found, graph = [], {}
    for file, target in sorted({(file, target) for file, target in imports if file != target}):
        graph.setdefault(file, []).append(target)
        for folder in LAYERS:
            if file.startswith(f"{folder}/") and target.startswith(f"{folder}/"):
                own, other = (place(folder, path[len(folder) :].split("/")[1]) for path in (file, target))
                if own != other and own[0] <= other[0]:
                    found.append(f"{'up' if own[0] < other[0] else 'across'}: {file} -> {target}")
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return found
        except CycleError as error:
            edges = [*pairwise(reversed(error.args[1]))]
            found.append("circle: " + ", ".join(map(" -> ".join, edges)))
            graph[edges[0][0]].remove(edges[0][1])


def check(tree, planted=None):
    sources = read(tree, ".py", ".pyi", ".rs").copy()
    for file, line in (planted or {}).items():
        sources[f"{tree}/{file}"] = f"{sources.get(f'{tree}/{file}', '')}\n{line}\n"
    return violations(python_imports(sources) if tree == PYTHON else rust_imports(sources, tree))


@pytest.mark.parametrize("tree", [PYTHON, CORE, BINDING])
def test_imports_go_down(tree):
    assert check(tree) == []


def python_imported_by(code):
    """The modules of ours, or not named by a plain string, that Rust code asks Python for."""
    names = re.findall(r"(?:\.import\(|::import\(\w+,|\.import_module\()\s*([^,)]*)", code)
    return [name for name in names if not re.match(r'"(?!tercet|\.)', name)] + re.findall(
        r'"tercet\._\w+', code
    )


def test_the_native_module_imports_none_of_ours():
    assert python_imported_by("".join(read(BINDING, ".rs").values())) == []
    assert python_imported_by('py.import("tercet.compat")')


@pytest.mark.parametrize(
    ("tree", "planted", "kind"),
    [
        (PYTHON, {"_per_row": "def lazy():\n    from ._frameworks.torch import LIBRARY"}, "up"),
        (PYTHON, {"_operators/sampling": "from . import distance"}, "across"),
        (PYTHON, {"compat/_arrays": "import tercet.compat.matlab"}, "circle"),
        (CORE, {"runtime/element": "use crate::{Error, Metric};"}, "up"),
        (CORE, {"sampling/mod": "fn planted() { super::Integral::of(y); }"}, "across"),
        (
            CORE,
            {"runtime/simd/a": "use super::b::B;", "runtime/simd/b": "use super::{a::{self, A}};"},
            "circle",
        ),
    ],
)
def test_a_planted_import_is_caught(tree, planted, kind):
    file = f"{tree}/{next(iter(planted))}"
    assert any(found.startswith(kind) and f"{file} ->" in found for found in check(tree, planted))
