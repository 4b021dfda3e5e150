"""`if`, conditional expressions, `and` and `or`. Under a traced condition, both sides are traced."""

from collections.abc import Callable, Collection, Sequence
from types import CellType, FunctionType
from typing import Any

from fusecl.ir.errors import UnsupportedError
from fusecl.tracer.arrays.array import as_node, is_traced
from fusecl.tracer.control_flow.assembly import finish_branch
from fusecl.tracer.session import Session, current_session
from fusecl.tracer.state.bindings import UNBOUND, Binding
from fusecl.tracer.statements.body import Body, bodies_around
from fusecl.tracer.statements.conditions import implied, truth
from fusecl.tracer.statements.merging import ANYTHING, Kinship, Merges, Sample, assign_all, leaf_ids
from fusecl.tracer.statements.raising import Refusal, defer
from fusecl.tracer.trace import located, operation, user_line

Side = Callable[[], Any]

_DEEPEST = 64


def variables_of(block: FunctionType, names: Sequence[str]) -> dict[str, Binding]:
    cells = dict(zip(block.__code__.co_freevars, block.__closure__ or (), strict=True))
    return {name: Binding.of_cell(cells[name], name) for name in names}


def run_if(
    condition: Any, then: FunctionType, otherwise: Side, assigned: Sequence[str], live: Sequence[str]
) -> None:
    """Of the variables that a side may assign, the `live` ones are read later."""
    if not is_traced(condition):
        return then() if condition else otherwise()
    variables = variables_of(then, assigned)
    branch(condition, then, otherwise, variables.values(), [variables[name] for name in live])


def choose(condition: Any, then: Side, otherwise: Side) -> Any:
    if not is_traced(condition):
        return then() if condition else otherwise()
    result = Binding.of_cell(CellType(), "<result>")
    branch(condition, lambda: result.set(then()), lambda: result.set(otherwise()), [result], [result])
    assign_all({result: result.get()}, ())
    return result.get()


def both(first: Any, *others: Side) -> Any:
    return _junction(True, first, others)


def either(first: Any, *others: Side) -> Any:
    return _junction(False, first, others)


def _junction(goes_on: bool, first: Any, others: Sequence[Side]) -> Any:
    """`first`, or the rest if the truth of `first` is `goes_on`."""
    if not others:
        return first
    if not is_traced(condition := truth(first)):
        return _junction(goes_on, others[0](), others[1:]) if condition is goes_on else first
    session = _session(condition)
    known = implied(as_node(condition), goes_on, session)

    def rest() -> Any:
        value = _junction(goes_on, others[0](), others[1:])
        if is_traced(value) and value.dtype == bool:
            known.extend(implied(as_node(value), goes_on, session))
        return value

    known = list(known)
    result = choose(condition, *(rest, lambda: first)[:: 1 if goes_on else -1])
    if is_traced(result) and result.dtype == bool:
        session.implications[as_node(result), goes_on] = known
    return result


def _session(condition: Any) -> Session:
    as_node(condition)  # Raises if it has escaped from its trace.
    session = current_session()
    assert session
    return session


def branch(
    condition: Any, then: Side, otherwise: Side, variables: Collection[Binding], live: Collection[Binding]
) -> None:
    session = _session(condition)
    outer, node = session.here, as_node(condition)
    if len(bodies_around(outer)) > _DEEPEST:
        problem = (
            f"{user_line()} is inside more than {_DEEPEST} traced conditions. If it is a recursion that ends "
            "on a traced value, write it as a `while` loop"
        )
        raise Refusal(located(UnsupportedError(problem)))
    bodies, errors = [Body(outer, is_loop=False) for _ in range(2)], {}
    for body, side in zip(bodies, (then, otherwise), strict=True):
        body.assumed += implied(node, body is bodies[0], session)
        with body.entered(variables):
            try:
                side()
            except Exception as error:
                if not defer(error, session, body):
                    raise
                errors[body] = error
    others = {x: None for body in bodies for x in body.before if x not in variables}
    merged = [*live, *others]
    with operation():
        before = [Sample.of(x.get(), session) for x in merged]
        ends = [
            {
                x: Sample.of(ANYTHING if body in errors else body.after.get(x, x.get()), session, body)
                for x in merged
            }
            for body in bodies
        ]
        merges = Merges(
            session, {x: [end[x] for end in ends] for x in merged}, leaf_ids(before), is_loose=False
        )
        written, taken = list({x: None for body in bodies for x in body.written()}), []
        for body, end in zip(bodies, ends, strict=True):
            with body.entered(), operation():
                taken.append(merges.take(end))
                for storage in written:
                    body.borrow(storage)
                    taken[-1].nodes.append(storage.version)
        results = finish_branch(outer, node, bodies, [x.nodes for x in taken])
        count = len(results) - len(written)
        for storage, version in zip(written, results[count:], strict=True):
            storage.replace(version)
        for binding in variables:
            binding.set(UNBOUND)
        assign_all(
            merges.give(results[:count], Kinship.of([x.arrays for x in taken], outer), [node]), variables
        )
    if len(errors) == 2:
        raise errors[bodies[1]]
    if errors:
        outer.assumed += implied(node, bodies[1] in errors, session)
