"""Estimates what some terms cost, to choose the loop whose neighbours become a vector's lanes."""

import math
from collections.abc import Sequence

from fusecl.codegen.c.dialect import Dialect
from fusecl.codegen.elements import terms
from fusecl.codegen.elements.memory import SHORT_STRIDE
from fusecl.codegen.elements.terms import Fold, Term
from fusecl.codegen.grids.loops import Loop
from fusecl.ir.index import Expr, Var
from fusecl.ir.primitives import PRIMITIVES
from fusecl.ir.primitives.contraction import is_byte

_GATHER = 1.5
"""The cost of one lane of a scattered load or store, where a whole contiguous vector costs 1."""
_BROADCAST = 0.25
_ACROSS_LANES = 8
_SHORTEST_TILED = 8


def _power_of_two(limit: int) -> int:
    return 1 << (limit.bit_length() - 1)


def _passes(extent: int, width: int) -> int:
    return extent // width + extent % width // math.gcd(extent, width)


class AccessPattern:
    def __init__(self, dialect: Dialect, roots: Sequence[Term], variables: Sequence[Var]) -> None:
        """`variables` are the loops around `roots`, from the outermost."""
        self._target = dialect.target
        self.terms = terms.in_order(roots, lambda term: term.parts())
        self.exprs: list[Expr] = [expr for term in self.terms for expr in term.exprs]
        self.folds = [term for term in self.terms if isinstance(term, Fold)]
        self._trips: dict[Var, int] = {}
        self._copies: dict[Var, int] = {}
        self._binder = {variable: fold for fold in self.folds for variable in fold.own}
        self._add_loops(variables, 1)
        for term in reversed(self.terms):
            if isinstance(term, Fold) and term.is_short:
                self._copies |= {variable: variable.extent for variable in term.own}
            elif isinstance(term, Fold):
                self._add_loops(term.own, self.count(term))
            elif isinstance(term, terms.Indexed):
                self._trips |= dict.fromkeys(term.own, self.count(term))
        dtypes = [
            dialect.computed(term.dtype) for term in self.terms if term.variables and term.dtype.kind != "b"
        ]
        floats = [dtype for dtype in dtypes if dtype.kind == "f"]
        loaded = [term.dtype for term in self.terms if isinstance(term, terms.Load) and term.variables]
        if self._target.is_cpu:
            itemsize = max((dtype.itemsize for dtype in floats or dtypes), default=1)
            self._widest = self._target.loop_lanes(itemsize)
            if any(term.op == "random_bits" for term in self.terms):
                self._widest = min(16, self._target.vector_bytes // 2)  # Its long chain is in 32-bit words.
        else:
            self._widest = min(8, self._target.vector_bytes // max((d.itemsize for d in loaded), default=4))

    def _add_loops(self, variables: Sequence[Var], trips: int) -> None:
        for variable in variables:
            self._trips[variable] = trips = trips * variable.extent

    def count(self, term: Term) -> int:
        """How often a term is computed."""
        trips = max((self._trips.get(variable, 1) for variable in term.variables), default=1)
        return trips * math.prod(self._copies.get(variable, 1) for variable in term.variables)

    @property
    def outer_folds(self) -> list[Fold]:
        """Those that need not be computed again inside another."""
        return [fold for fold in self.folds if fold.variables.isdisjoint(self._binder)]

    @property
    def work(self) -> int:
        return sum(self.count(term) * self._operations(term) for term in self.terms)

    @property
    def flops(self) -> int:
        arithmetic = (
            term for term in self.terms if type(term) in (Term, Fold) and term.op not in ("cast", "select")
        )
        return sum(self.count(term) * (term.count if isinstance(term, Fold) else 1) for term in arithmetic)

    def width(self, loop: Loop) -> int:
        """The widest vector, or a narrower one if that leaves much less to scalars."""
        widest = _power_of_two(min(self._widest, loop.extent))
        widths = [width for width in (widest, widest // 2, widest // 4) if width]
        return min(widths, key=lambda width: _passes(loop.extent, width))

    def only_compares_bytes(self, loop: Loop) -> bool:
        """Whether all there is are maxima and minima of bytes, which lie side by side along `loop`."""

        def fits(term: Term) -> bool:
            if isinstance(term, terms.Load):
                return term.offset.stride(loop.variable) == 1 and not term.may_stray
            return getattr(term, "combine", term.op) in ("maximum", "minimum", "literal")

        return len({term.dtype for term in self.terms}) == 1 and all(
            is_byte(t.dtype) and fits(t) for t in self.terms
        )

    def transposed(self, loops: Sequence[Loop], lanes: Loop) -> Loop | None:
        """The loop along which an access is contiguous, if that access is scattered from lane to lane."""
        if self.folds or lanes.extent < _SHORTEST_TILED:
            return None
        whole = math.prod(loop.extent for loop in loops)
        loads = [term for term in self.terms if isinstance(term, terms.Load) and self.count(term) >= whole]
        scattered = [load for load in loads if self.stride(load, lanes) not in (-1, 0, 1)]
        long = [loop for loop in loops if loop is not lanes and loop.extent >= _SHORTEST_TILED]
        return next(
            (loop for load in scattered for loop in long if load.offset.stride(loop.variable) == 1), None
        )

    def vectorised(self, loops: Sequence[Loop]) -> Loop | None:
        """The best of `loops` to make vectors of, or None if reductions inside do better with their own."""
        costs = {loop: self._cost(loop) for loop in reversed(loops)} if self.folds or loops[1:] else {}
        if not costs:
            return loops[0] if loops else None
        best = min(costs, key=costs.__getitem__)
        return None if self.folds and self._cost(None) < costs[best] else best

    @staticmethod
    def _operations(term: Term) -> int:
        primitive = PRIMITIVES.get(term.op)
        return term.count if isinstance(term, Fold) else max(primitive.cost, 1) if primitive else 1

    def _cost(self, loop: Loop | None) -> float:
        total, lane = 0.0, loop and loop.variable
        for term in self.terms:
            own = term.own if isinstance(term, Fold) else [v for v in term.variables if v in self._binder]
            if loop and lane in term.variables:
                share = self._share(term, loop)
            elif not own or any(lane in self._binder[variable].variables for variable in own):
                # Inside a reduction whose lanes all need it, it is computed once for a whole vector.
                once = self._share(term, loop) if own and loop else 1.0
                share = _BROADCAST if isinstance(term, terms.Load) else once
            else:
                share = min(1.0, *(self._share(term, Loop((variable,))) for variable in own))
                total += self.count(term) * _ACROSS_LANES * isinstance(term, Fold)
            total += self.count(term) * self._operations(term) * share
        return total

    def _share(self, term: Term, loop: Loop) -> float:
        """The cost of one element, if vectors lie along `loop`."""
        width = self.width(loop)
        if isinstance(term, terms.Indexed) and any(loop.variable in x.variables for x in term.operands):
            return _GATHER
        share = _passes(loop.extent, width) / loop.extent
        if isinstance(term, terms.Load) and (stride := self.stride(term, loop)) not in (-1, 0, 1):
            # A CPU loads and shuffles whole vectors, and a GPU's neighbours share their sectors.
            if stride is None or not 0 < stride <= SHORT_STRIDE:
                return _GATHER
            return min(_GATHER, stride * share * (2 if self._target.is_cpu else 1))
        return share

    def stride(self, load: terms.Load, loop: Loop) -> int | None:
        """From lane to lane."""
        if (stride := load.offset.stride(loop.variable)) is not None:
            return stride
        width = self.width(loop)
        lane, vector = Var("lane", width), Var("vector", loop.extent // width)
        return load.offset.substitute({loop.variable: vector.expr * width + lane.expr}).stride(lane)
