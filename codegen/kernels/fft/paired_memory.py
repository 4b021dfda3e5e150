"""Loads the parts of complex values together, though terms ask for them one by one."""

from fusecl.codegen.elements.memory import Memory
from fusecl.codegen.elements.scopes import Scope, lane_in
from fusecl.codegen.elements.terms import Buffer
from fusecl.codegen.kernel_ir.expressions import Expression, lanes_of, vector
from fusecl.ir.index import ZERO, Expr


class PairedMemory(Memory):
    def load(self, scope: Scope, buffer: Buffer, offset: Expr, may_stray: bool) -> Expression:
        lane, unpadding = lane_in([offset]), self.unpadding(buffer)
        if (unpadding and not (lane and unpadding.stays_in_row(offset))) or buffer.dtype.kind != "f":
            return super().load(scope, buffer, offset, may_stray)
        if lane and (stride := offset.stride(lane)) in (2, -2):
            # The two vectors overlap by one element, so that neither reaches past the last that is wanted.
            width, first = lane.extent, offset.substitute({lane: ZERO + (lane.high if stride < 0 else 0)})
            low, high = (self._read(scope, buffer, first + k, width, may_stray) for k in (0, width - 1))
            halves = [lanes_of(low, range(0, width, 2)), lanes_of(high, range(1, width, 2))]
            whole = vector(self._type(buffer, width), halves)
            return whole if stride > 0 else lanes_of(whole, range(width)[::-1])
        is_part = buffer.size % 2 == 0 and all(scale % 2 == 0 for _, scale in offset.terms)
        if is_part and not lane and not self._dialect.target.is_cpu:
            part = offset.constant % 2
            return lanes_of(self._read(scope, buffer, offset - part, 2, may_stray), range(part, part + 1))
        return super().load(scope, buffer, offset, may_stray)
