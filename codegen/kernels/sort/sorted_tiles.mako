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
