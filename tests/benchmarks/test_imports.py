import ast
import pkgutil
from pathlib import Path

import benchmarks


def test_every_name_that_a_benchmark_takes_from_nnseg_exists():
    """Many stand inside functions, which only a long run would reach."""
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in Path(benchmarks.__file__).parent.rglob("*.py"))
    imports = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    names = {f"{node.module}.{each.name}" for node in imports if node.module.startswith("nnseg") for each in node.names}
    assert len(names) > 20
    for name in sorted(names):
        pkgutil.resolve_name(name)
