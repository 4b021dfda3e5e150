"""Which steps of a parallel loop a worker takes: on a CPU a run of them, and on a GPU every so many."""

from fusecl.codegen.c.dialect import BOOL, LONG
from fusecl.codegen.elements.indices import LARGEST_INDEX, elementwise
from fusecl.codegen.elements.scopes import Scope
from fusecl.codegen.elements.terms import Literal, Position, Term
from fusecl.codegen.kernels.loop.crew import Crew
from fusecl.codegen.kernels.loop.nest import Nest
from fusecl.codegen.kernels.loop.worker import Worker
from fusecl.ir.graph import Node, slot_of
from fusecl.ir.loop_schedule import schedule_of
from fusecl.ir.primitives.control import fixed_steps
from fusecl.ir.work import most_steps


def _integer(op: str, a: Term, b: Term | int) -> Term:
    return elementwise(op, LONG, [a, b if isinstance(b, Term) else Literal(b, LONG)])


def _part(node: Node, crew: Crew, worker: Worker) -> tuple[Term, Term]:
    """The counter's first value for this crew, and how many units there are."""
    step, lanes = node.attrs["step"], schedule_of(node).lanes
    if (steps := fixed_steps(node)) is not None:
        before = int(most_steps(node)) - crew.units if crew.is_rest else 0
        return Literal(steps.start + before * step, LONG), Literal(crew.units, LONG)
    lower, upper = map(worker.term, node.inputs[:2])
    low, high = (lower, upper) if step > 0 else (upper, lower)
    count = _integer(
        "add",
        _integer("floor_divide", _integer("subtract", _integer("subtract", high, low), 1), abs(step)),
        1,
    )
    count = Term("select", LONG, [Term("less", BOOL, [low, high]), count, Literal(0, LONG)])
    if not crew.is_rest:
        return lower, _integer("floor_divide", count, lanes)
    rest = _integer("remainder", count, lanes)
    return _integer("add", lower, _integer("multiply", _integer("subtract", count, rest), step)), rest


def share_steps(scope: Scope, node: Node, crew: Crew, worker: Worker, nest: Nest) -> None:
    emitter, step = worker.emitter, node.attrs["step"]
    lanes, known = crew.schedule.lanes, crew.schedule.counter
    (lower, units), me = _part(node, crew, worker), Position(worker.storage.worker, LONG)

    def define(inner: Scope, unit: Term) -> None:
        first = _integer("add", _integer("multiply", unit, lanes * step), lower)
        if not isinstance(first, Position) and known and max(-known[0], known[1]) < LARGEST_INDEX:
            reach = (lanes - 1) * step
            low, high = known[0] - min(reach, 0), known[1] - max(reach, 0)
            first = Position(
                emitter.variable(inner, worker.value(inner, first).code, high - low + 1, low), LONG
            )
            worker.agree_on(first)
        counter = _integer("add", first, Position(emitter.lane(lanes) * step, LONG)) if lanes > 1 else first
        worker.storage.known[slot_of(node.attrs["body"].inputs[0])] = counter

    if emitter.target.is_cpu:
        run = _integer("floor_divide", _integer("add", units, crew.workers - 1), crew.workers)
        start = _integer("multiply", me, run)
        bounds, stride = (start, _integer("minimum", _integer("add", start, run), units)), 1
    else:
        bounds, stride = (me, units), crew.workers
    nest.counted_loop(scope, node, bounds, stride, (0, crew.units - 1), define)
