## A team holds a tile in local memory, and each member a share of it in registers. Field 0 of an element is its
## value. If there is a field 1, it is the position that the element came from.

<%def name="declared()">
    % for f, Field in enumerate(types):
    ## A merge looks one place past the end of a run.
    __local ${Field} tile${f}[${team * share + 1}];
    ${Field} ${", ".join(f"e{n}_{f}" for n in range(share))};
    % endfor
    const int member = get_local_id(0);
</%def>

## Neighbours have loaded neighbouring elements, and now put them in the tile.
<%def name="put_loaded(fields)">
    % for n in range(share):
    % for f in range(fields):
    tile${f}[${n * team} + member] = e${n}_${f};
    % endfor
    % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
</%def>

<%def name="write(offset, slot)">
    % if to:
    % for f, buffer in enumerate(to):
    ${operands.pointer(buffer, True)}[${offset}] = tile${f}[${slot}];
    % endfor
    % elif types[1:]:
    ${operands.result()}[${offset}] = tile1[${slot}];
    % else:
    ${operands.result()}[${offset}] = ${operands.dialect.encoded(f"tile0[{slot}]", x.dtype, 1)};
    % endif
</%def>
