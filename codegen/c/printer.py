"""Statements as OpenCL C."""

from collections.abc import Callable, Iterable

from fusecl.codegen.c.literals import spelled
from fusecl.codegen.kernel_ir import statements as ir
from fusecl.codegen.kernel_ir.expressions import Apply, Expression, Number, Offset
from fusecl.codegen.kernel_ir.statements import Address, Space, Statement

_NO_VECTORS = "#pragma clang loop vectorize(disable)\n"
_ARRAY_ALIGNMENT = 64


class Printer:
    def __init__(self, name_of: Callable[[Number], str | None] = lambda _: None) -> None:
        """`name_of` is asked about each number in turn. None writes it as a literal."""
        self._name_of = name_of

    def expression(self, x: Expression) -> str:
        if isinstance(x, str):
            return x
        if isinstance(x, Apply):
            return x.form.format(*map(self.expression, x.operands))
        if not isinstance(x, Offset):
            return self._name_of(x) or spelled(x.value)
        if name := self._name_of(x.constant):
            return f"{x.variables} + {name}"
        constant = x.constant.value
        return (
            f"{x.variables} {'+-'[bool(constant < 0)]} {spelled(abs(constant))}" if constant else x.variables
        )

    def statements(self, body: Iterable[Statement]) -> str:
        """Without indentation."""
        return "".join([x if isinstance(x, str) else f"{self._statement(x)}\n" for x in body])

    def _statement(self, statement: Statement) -> str:
        text = self.expression
        match statement:
            case ir.Define(type, name, value):
                return f"const {type} {name} = {text(value)};"
            case ir.Load(type, name, address, last):
                return f"const {type} {name} = {self._read(address, last)};"
            case ir.Store(address, value):
                return f"{self._write(address, value)};"
            case ir.Assign(name, value):
                return f"{name} = {text(value)};"
            case ir.Alloc(type, name, _, None, initial):
                return f"{type} {name};" if initial is None else f"{type} {name} = {text(initial)};"
            case ir.Alloc(type, name, space, size):
                return f"{space.value}{type} {name}[{size}] __attribute__((aligned({_ARRAY_ALIGNMENT})));"
            case ir.Call(value):
                return f"{text(value)};"
            case ir.Tested(safe):
                return self._statement(safe)
            case ir.For(type, name, start, end, step, body, is_rolled, is_ordered):
                first = f"{type} {name} = {text(start)}" if type else ""
                test = f"{name} {'<>'[step < 0]} {text(end)}"
                advance = f"{name}++" if step == 1 else f"{name} {'+-'[step < 0]}= {abs(step)}"
                hints = "#pragma unroll 1\n" * is_rolled + _NO_VECTORS * is_ordered
                return f"{hints}for ({first}; {test}; {advance}) {self._block(body)}"
            case ir.While(condition, body, is_ordered):
                return f"{_NO_VECTORS * is_ordered}while ({text(condition)}) {self._block(body)}"
            case ir.If(condition, [ir.Jump(kind)], ()):
                return f"if ({text(condition)}) {kind};"
            case ir.If(condition, body, otherwise):
                then = f"if ({text(condition)}) {self._block(body)}"
                return f"{then} else {self._block(otherwise)}" if otherwise else then
            case ir.Nested(body):
                return self._block(body)
            case ir.Jump(kind):
                return f"{kind};"
            case ir.Label(name):
                return f"{name}:;"
            case ir.Goto(label, condition):
                test = f"if (__builtin_expect({text(condition)}, 0)) " if condition else ""
                return f"{test}goto {label};"
        assert isinstance(statement, ir.Barrier)
        return "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"

    def _block(self, body: Iterable[Statement]) -> str:
        return f"{{\n{self.statements(body)}}}"

    def _read(self, at: Address, last: Expression | None) -> str:
        offset = self.expression(at.offset)
        if last is not None:
            return f"{at.function}({at.array}, {offset}, {self.expression(last)})"
        if at.width == 1:
            return f"{at.array}[{offset}]"
        if at.cast:
            return f"*({at.space.value}const {at.cast}*)({at.array} + ({offset}))"
        return f"vload{at.width}(0, {at.array} + ({offset}))"

    def _write(self, at: Address, stored: Expression) -> str:
        offset, value = self.expression(at.offset), self.expression(stored)
        if at.function:
            return f"{at.function}({at.array} + ({offset}), {value})"
        if at.width == 1:
            return f"{at.array}[{offset}] = {value}"
        if at.cast:
            return f"*({at.space.value}{at.cast}*)({at.array} + ({offset})) = {value}"
        return f"vstore{at.width}({value}, 0, {at.array} + ({offset}))"


def parameter_text(parameter: ir.Param) -> str:
    if parameter.space is Space.REGISTER:
        return f"const {parameter.type} {parameter.name}"
    pointer = (
        f"{'const ' * (not parameter.is_written)}{parameter.type}*{' restrict' * parameter.is_restricted}"
    )
    return f"{parameter.space.value}{pointer} {parameter.name}"


literally = Printer().expression
"""An expression as text for a template. Its numbers cannot become arguments."""
