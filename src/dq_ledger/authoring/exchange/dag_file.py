"""What a DAG file says of its tasks, read from its syntax. The file is never run."""

import ast
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from dq_ledger.authoring.exchange.translation import UntranslatableError
from dq_ledger.errors import RuleError
from dq_ledger.rules.yaml_file import MAX_BYTES

Arguments = dict[str, ast.expr]
_DAGS, _GROUPS = ("DAG", "dag"), ("TaskGroup", "task_group")
_DEEPEST = 8


class DagFile:
    """A Python file's calls, and the values that it writes out."""

    def __init__(self, path: Path) -> None:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise RuleError(f"{path}: a DAG file to import may have at most {MAX_BYTES:,} bytes; split it")
            self.nodes = list(ast.walk(ast.parse(path.read_bytes())))
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise RuleError(f"{path} cannot be read as Python: {error}") from None
        self.calls = sorted((node for node in self.nodes if isinstance(node, ast.Call)), key=lambda call: call.lineno)
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self._aliases = {node.asname: node.name for node in self.nodes if isinstance(node, ast.alias)}
        self._bound = _bound_once(self.nodes)
        reached = [node for node in self.nodes if isinstance(node, ast.Subscript | ast.Attribute)]
        self._changed = {node.value.id for node in reached if isinstance(node.value, ast.Name)}
        self._reaches_defaults = next((node for node in reached if getattr(node, "attr", "") == "default_args"), None)
        self._holders = [call for call in self.calls if self._may_hold_defaults(call)]

    def name_of(self, node: ast.AST) -> str:
        """The class or function that a name stands for, as its own module calls it."""
        name = getattr(node, "id", None) or getattr(node, "attr", "")
        return self._aliases.get(name, name)

    def resolved(self, node: ast.expr) -> ast.expr:
        """A constant's value in place of its name."""
        for _ in range(_DEEPEST):
            if isinstance(node, ast.Name) and node.id in self._bound and node.id not in self._changed:
                node = self._bound[node.id]
        return node

    def literal(self, node: ast.expr, advice: str, depth: int = 0) -> Any:
        """A value that is written out, there or in constants. Any other raises, with the `advice`."""
        node = self.resolved(node)
        try:
            if isinstance(node, ast.Dict) and depth < _DEEPEST:
                pairs = zip(node.keys, node.values, strict=True)
                return {ast.literal_eval(key or ""): self.literal(each, advice, depth + 1) for key, each in pairs}
            return ast.literal_eval(node)
        except (ValueError, TypeError, SyntaxError):
            problem = f"{ast.unparse(node):.60} is worked out when the DAG is parsed"
            raise UntranslatableError(f"{problem}; {advice}") from None

    def arguments(self, task: ast.Call, wanted: Collection[str], optional: Collection[str] = ()) -> Arguments:
        """Those of the arguments that a task gets: its own, else from the nearest `default_args` that has them.

        Raises if one that is `wanted` may come from where the file does not show.
        """
        given = _keywords(task)
        if None in given:
            raise UntranslatableError("its arguments are not written out")
        names = (*wanted, *optional)
        found = {name: given[name] for name in names if name in given}
        certain, possible = self._scopes(task)
        for holder in (*possible, *certain):
            lacking = [name for name in wanted if name not in found]
            defaults = self._defaults(holder)
            if defaults is not None and holder in certain:
                found = {name: defaults[name] for name in names if name in defaults} | found
            elif doubted := [name for name in lacking if defaults is None or name in defaults]:
                raise _doubt(holder, doubted)
        if self._reaches_defaults and (doubted := [name for name in wanted if name not in given]):
            raise _doubt(self._reaches_defaults, doubted)
        return found

    def _may_hold_defaults(self, call: ast.Call) -> bool:
        given, called = _keywords(call), self.name_of(call.func)
        if called.endswith(("Operator", "Sensor", "partial")):  # A task's own are for no other.
            return False
        return "default_args" in given or (None in given and called in (*_DAGS, *_GROUPS))

    def _scopes(self, task: ast.Call) -> tuple[list[ast.Call], list[ast.Call]]:
        """The calls whose `default_args` reach a task, nearest first; and those of which that cannot be told."""
        certain, dag = [task], self._call_of(_keywords(task).get("dag"))
        moved = "task_group" in _keywords(task)
        for scope in self._around(task):
            if scope is None:
                moved = True
            elif self.name_of(scope.func) in _DAGS:
                moved |= dag not in (None, scope)
                dag = dag if "dag" in _keywords(task) else scope
                break
            elif "task_group" not in _keywords(task):
                certain.append(scope)
                moved |= "parent_group" in _keywords(scope)
        certain += [dag] if dag else []
        others = [call for call in self._holders if call not in certain]
        return certain, [call for call in others if not dag or (moved and self.name_of(call.func) not in _DAGS)]

    def _around(self, node: ast.AST) -> Iterator[ast.Call | None]:
        """The `with` items and decorators around a node, from inside. None is a function, called from anywhere."""
        while parent := self.parents.get(node):
            if isinstance(node := parent, ast.With):
                yield from filter(None, (self._call_of(item.context_expr) for item in reversed(node.items)))
            elif isinstance(node, ast.FunctionDef | ast.Lambda):
                for each in getattr(node, "decorator_list", ()):
                    yield each if isinstance(each, ast.Call) else ast.Call(each, [], [])
                yield None

    def _call_of(self, node: ast.expr | None) -> ast.Call | None:
        node = self._bound.get(node.id) if isinstance(node, ast.Name) else node
        return node if isinstance(node, ast.Call) else None

    def _defaults(self, call: ast.Call) -> Arguments | None:
        """A call's `default_args`, or None if the file does not show their keys."""
        given = _keywords(call)
        if "default_args" in given:
            return self._entries(given["default_args"])
        return None if call in self._holders else {}

    def _entries(self, node: ast.expr, depth: int = 0) -> Arguments | None:
        pairs: list[tuple[str | None, ast.expr]]
        match self.resolved(node) if depth < _DEEPEST else None:
            case ast.Constant(value=None):
                pairs = []
            case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant | None) for key in keys):
                pairs = list(zip((str(ast.literal_eval(key)) if key else None for key in keys), values, strict=True))
            case ast.Call(func=ast.Name(id="dict"), args=args, keywords=keywords):
                pairs = [*((None, each) for each in args), *((each.arg, each.value) for each in keywords)]
            case ast.BinOp(op=ast.BitOr(), left=left, right=right):
                pairs = [(None, left), (None, right)]
            case _:
                return None
        found: Arguments = {}
        for key, value in pairs:
            if (more := self._entries(value, depth + 1) if key is None else {key: value}) is None:
                return None
            found |= more
        return found


def _keywords(call: ast.Call) -> dict[str | None, ast.expr]:
    return {keyword.arg: keyword.value for keyword in call.keywords}


def _doubt(place: ast.expr, names: list[str]) -> UntranslatableError:
    return UntranslatableError(
        f"the default_args on line {place.lineno} may give it {' and '.join(names)}; "
        "write those in the task's own arguments, as None if it has none"
    )


def _bound_once(nodes: list[ast.AST]) -> dict[str, ast.expr]:
    """The names that are given a value just once."""
    values: dict[str, ast.expr] = {}
    stored, again = set[str](), set[str]()
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            values |= {target.id: node.value for target in targets if isinstance(target, ast.Name)}
        elif isinstance(node, ast.withitem) and isinstance(node.optional_vars, ast.Name):
            values[node.optional_vars.id] = node.context_expr
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            (again if node.id in stored else stored).add(node.id)
        elif isinstance(node, ast.arg):
            again.add(node.arg)
    return {name: value for name, value in values.items() if name not in again}
