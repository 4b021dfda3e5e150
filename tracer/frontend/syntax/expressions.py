"""Rewrites expressions: names, attributes, subscripts, operators, calls and comprehensions."""

import ast
from typing import Any

from fusecl.tracer.frontend.syntax import scopes
from fusecl.tracer.frontend.syntax.nodes import HOOKS, call, is_added, load, placed, several, thunk

OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv"},
    **{ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.In: "in", ast.NotIn: "not in", ast.Is: "is", ast.IsNot: "is not"},
}
_FOLDS = frozenset(("sum", "fsum", "prod", "min", "max", "any", "all", "array", "asarray", "fromiter"))
"""A comprehension that is given to a function of such a name may become a loop."""


def _is_hook(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == HOOKS


class Expressions(ast.NodeTransformer):
    def __init__(self, outer_cells: set[str], class_name: str, is_watched: bool) -> None:
        """If it `is_watched`, what the function takes from globals and closures is noted."""
        self.outer_cells, self.class_name, self.is_watched = outer_cells, class_name, is_watched
        self.kinds: dict[str, str] = {}
        """For the names of the scopes around, `local`, `nonlocal` or `global`."""
        self.receiver: str | None = None
        self.is_in_lambda = False

    def can_defer(self, *nodes: ast.AST) -> bool:
        """Whether they mean the same inside a lambda."""
        binds = self.is_in_lambda and scopes.holds(nodes, ast.NamedExpr)
        return not binds and not scopes.holds(nodes, ast.Yield, ast.YieldFrom, ast.Await)

    def visit(self, node: ast.AST) -> Any:
        new = super().visit(node)
        return placed(new, node) if isinstance(new, ast.expr) and new is not node else new

    def mangled(self, name: str) -> str:
        is_private = name.startswith("__") and not name.endswith("__") and self.class_name.strip("_")
        return f"_{self.class_name.lstrip('_')}{name}" if is_private else name

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            place = self.place(node)
            return ast.Attribute(place, "value", node.ctx) if place else node
        kind, name = self.kinds.get(node.id), self.mangled(node.id)
        if kind == "local" or is_added(name) or not self.is_watched:
            return call("local", node)
        if kind == "nonlocal" or (kind is None and name in self.outer_cells):
            return call("closed_over", thunk(node))
        return call("from_globals", node, name)

    def place(self, node: ast.expr) -> ast.expr | None:
        """What stands for the target of an assignment, if that is no local variable."""
        match node:
            case ast.Attribute(value=owner, attr=name):
                return call("Attribute", self.visit(owner), self.mangled(name))
            case ast.Subscript(value=owner, slice=key):
                name = getattr(owner, "id", None) or getattr(owner, "attr", "")
                return call("Item", self.visit(owner), self.visit(key), name)
            case ast.Name(id=name) if self.kinds.get(name) == "nonlocal":
                return call("cell", thunk(load(name)))
            case ast.Name(id=name) if self.kinds.get(name) == "global" and self.is_watched:
                return call("in_globals", self.mangled(name))
        return None

    def _access(self, node: ast.Attribute | ast.Subscript) -> ast.expr:
        if _is_hook(node):
            return node
        place = self.place(node)
        assert place
        return ast.Attribute(place, "value", node.ctx)

    visit_Attribute = visit_Subscript = _access

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        return call("slice", *(x and self.visit(x) for x in (node.lower, node.upper, node.step)))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        node.value = self.visit(node.value)
        if self.is_in_lambda:
            return node
        return call(
            "assigned", self.place(node.target) or call("cell", thunk(load(node.target.id))), node.value
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return call("operate", OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return call("none_of", self.condition(node.operand))
        if isinstance(node.operand, ast.Constant):
            return node
        return call("operate", OPERATORS[type(node.op)], self.visit(node.operand))

    def condition(self, node: ast.expr) -> ast.expr:
        """Where only the truth counts, the operands of `and` and `or` need not agree in type."""
        if isinstance(node, ast.BoolOp) and self.can_defer(node):
            return placed(self._junction(node, list(map(self.condition, node.values))), node)
        return placed(call("truth", self.visit(node)), node)

    def _junction(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        return call("both" if isinstance(node.op, ast.And) else "either", values[0], *map(thunk, values[1:]))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if not self.can_defer(*node.values[1:]):
            return self.generic_visit(node)
        return self._junction(node, list(map(self.visit, node.values)))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not self.can_defer(node.body, node.orelse):
            return self.generic_visit(node)
        sides = [thunk(self.visit(x)) for x in (node.body, node.orelse)]
        return call("choose", self.condition(node.test), *sides)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if not self.can_defer(*node.comparators[1:]):
            return self.generic_visit(node)
        left, right, *others = map(self.visit, (node.left, *node.comparators))
        return call("compare", tuple(OPERATORS[type(x)] for x in node.ops), left, right, *map(thunk, others))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        node.value = placed(call("as_text", node.value), node.value)
        return node

    def visit_Call(self, node: ast.Call, resolver: str = "callee") -> ast.AST:
        function = node.func
        name = getattr(function, "attr", None) or getattr(function, "id", None)
        if name == "super" and not node.args and self.receiver and "__class__" in self.outer_cells:
            return call(function, load("__class__"), load(self.receiver))
        rewrite = self.iterable if resolver == "header_callee" else self.visit
        arguments = list(map(rewrite, node.args[1:]))
        if first := node.args and node.args[0]:
            folded = self._folded(first) if name in _FOLDS else None
            arguments.insert(0, folded or rewrite(first))
            resolver = "folding_callee" if folded else resolver
        if _is_hook(function):
            resolved = function
        elif name == "append" and isinstance(getattr(function, "value", None), ast.Attribute):
            resolved = call("appender", self.place(function.value))  # type: ignore[attr-defined]
        else:
            resolved = call(resolver, self.visit(function))
        return ast.Call(resolved, arguments, list(map(self.visit, node.keywords)))

    def iterable(self, node: ast.expr) -> ast.expr:
        """In the header of a loop, `zip` and its like give what can be indexed by a traced counter."""
        if isinstance(node, ast.Call):
            return placed(self.visit_Call(node, "header_callee"), node)  # type: ignore[return-value]
        return self.visit(node)

    def _display(self, node: ast.List | ast.Dict | ast.Set) -> ast.AST:
        self.generic_visit(node)
        return call("made", node) if isinstance(getattr(node, "ctx", ast.Load()), ast.Load) else node

    visit_List = visit_Dict = visit_Set = _display

    def _clauses(self, node: Any) -> dict[str, str]:
        """Rewrites the `for` and `if` of a comprehension, enters its scope, and gives the one around."""
        around = self.kinds
        for clause in node.generators:
            clause.iter = self.iterable(clause.iter)
            self.kinds = self.kinds | dict.fromkeys(scopes.bound([clause.target]), "local")
            clause.ifs = list(map(self.condition, clause.ifs))
        return around

    def _comprehension(self, node: Any) -> ast.expr:
        around = self._clauses(node)
        for clause in node.generators:
            clause.iter = placed(call("iterate", clause.iter), clause.iter)
        for field in ("key", "value") if isinstance(node, ast.DictComp) else ("elt",):
            setattr(node, field, self.visit(getattr(node, field)))
        self.kinds = around
        return call("made", node)

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    def _folded(self, node: ast.expr) -> ast.expr | None:
        if not isinstance(node, ast.ListComp | ast.GeneratorExp) or not self.can_defer(node):
            return None
        around = self._clauses(node)
        is_list = isinstance(node, ast.ListComp)
        inner = self._folded(node.elt) if isinstance(node.elt, ast.ListComp) else None
        result = inner or self.visit(node.elt)
        for clause in reversed(node.generators):
            # Only a comprehension can unpack into a target inside an expression.
            unpacking = ast.comprehension(clause.target, several([load("<item>")]), [], 0)
            thunks = ast.ListComp(several(map(thunk, [*clause.ifs, result])), [unpacking])
            is_last = clause is node.generators[-1]
            result = call("Comprehension", clause.iter, thunk(thunks, "<item>"), is_last, is_list)
        self.kinds = around
        return placed(result, node)
