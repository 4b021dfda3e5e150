"""Which names a piece of source binds and reads."""

import ast
from collections.abc import Iterable, Iterator

Function = ast.FunctionDef | ast.Lambda
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of one scope: not the bodies of inner functions, nor the targets of comprehensions."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        skipped = "body" if isinstance(node, _SCOPES) else "target" if type(node) is ast.comprehension else ""
        for field, value in ast.iter_fields(node):
            if field != skipped:
                pending += [x for x in (value if type(value) is list else [value]) if isinstance(x, ast.AST)]


def holds(nodes: Iterable[ast.AST], *classes: type[ast.AST]) -> bool:
    return any(isinstance(node, classes) for node in walk(nodes))


def body_of(function: Function) -> list[ast.AST]:
    return [function.body] if isinstance(function, ast.Lambda) else list(function.body)


def _bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
            return name
        case ast.alias(name=name, asname=alias):
            return alias or name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping(rest=rest):
            return rest
    return None


def bound(nodes: Iterable[ast.AST]) -> set[str]:
    return set(filter(None, map(_bound_by, walk(nodes))))


def declared(nodes: Iterable[ast.AST], how: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in nodes if isinstance(node, how) for name in node.names}


def parameters(function: Function) -> list[str]:
    given = function.args
    every = [*given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg]
    return [x.arg for x in every if x]


def read(nodes: Iterable[ast.AST | None]) -> set[str]:
    """The names that must be bound for `nodes` to run, with those of inner scopes."""
    every = [x for node in nodes if node for x in ast.walk(node)]
    updated = [x.target for x in every if isinstance(x, ast.AugAssign)]
    used = [x for x in every if isinstance(x, ast.Name) and not isinstance(x.ctx, ast.Store)]
    return {x.id for x in (*used, *updated) if isinstance(x, ast.Name)}


def captured(nodes: list[ast.AST]) -> set[str]:
    """The names that an inner function or generator may read at any later time."""
    arguments = {id(x) for node in walk(nodes) if isinstance(node, ast.Call) for x in node.args}
    lazy = (x for x in walk(nodes) if isinstance(x, ast.GeneratorExp) and id(x) not in arguments)
    return read([*(x for x in walk(nodes) if isinstance(x, _SCOPES)), *lazy])
