## A work-group computes one tile. Operands pass through two stages of local memory: while one is
## multiplied, the next is loaded into registers.
<%! from fusecl.ir.index import ZERO, unflatten %>
<%namespace name="common" file="tiles.mako"/>
<%
    own_slice, own_row, own_column = unflatten(item, schedule.items)
    copies = [*schedule.copies(left, item, tile_row), *schedule.copies(right, item, tile_column)]
    first_row, first_column = tile_row * schedule.rows, tile_column * schedule.columns
%>
<%def name="fetch(number)">
    % for copy in copies:
    ${copy.name} = ${copy.matrix.load(batch, copy.outer, number * schedule.depth + copy.step, copy.along_steps, copy.width)};
    % endfor
</%def>
<%def name="publish(stage)">
    % for copy in copies:
    <% place = stage * (schedule.depth * schedule.pitch) + copy.place %>
    % if copy.width > 1 and not copy.along_steps:
    ${copy.guard}tiles[${place // 4}] = ${copy.name};
    % else:
    % for lane in range(copy.width):
    ${copy.guard}elements[${place + lane * schedule.pitch}] = ${copy.name}${f".s{lane}" * (copy.width > 1)};
    % endfor
    % endif
    % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
</%def>
__local ${Vector} tiles[${schedule.local_elements // 4}];
__local ${Scalar}* elements = (__local ${Scalar}*)tiles;
${common.zeroed("sums", schedule.item_rows, schedule.item_columns // 4)}
% for copy in copies:
${hooks.type(copy.width)} ${copy.name};
% endfor
${fetch(ZERO)}
${publish(ZERO)}
% with code.loop("round", rounds, end=needed, unroll=1):
    <% stage = code.index("stage", "round & 1", 2) %>
    <% following = code.index("next", "round + 1", rounds) %>
    <% vacant = code.index("next_stage", "next & 1", 2) %>
    % if rounds > 1:
    if (next < ${needed}) {
        ${fetch(following)}
    }
    % endif
    % with code.loop("step", schedule.depth // schedule.slices, unroll="all") as step:
        <% downs, acrosses = schedule.factors(stage * schedule.depth + step * schedule.slices + own_slice, own_row, own_column) %>
        ${common.outer_product("sums", "tiles", downs, "tiles", acrosses)}
    % endwith
    % if rounds > 1:
    if (next < ${needed}) {
        ${publish(vacant)}
    }
    % endif
% endwith
% if schedule.slices > 1:
barrier(CLK_LOCAL_MEM_FENCE);
% endif
% with code.loop("row", schedule.item_rows, unroll="all") as row:
    % with code.loop("vector", schedule.item_columns // 4, unroll="all") as vector:
        <% down, across = (own_row + row // 4 * schedule.items[1]) * 4 + row % 4, own_column + vector * schedule.items[2] %>
        % if schedule.slices > 1:
        tiles[${own_slice * tile_vectors + down * (schedule.columns // 4) + across}] = sums[row][vector];
        % else:
        ${common.finish(product, first_row + down, first_column + across * 4, "sums[row][vector]", 4)}
        % endif
    % endwith
% endwith
% if schedule.slices > 1:
barrier(CLK_LOCAL_MEM_FENCE);
% with code.loop("place", tile_vectors, start="item", step=size) as place:
    <% down, across = unflatten(place, (schedule.rows, schedule.columns // 4)) %>
    ${Vector} total = tiles[place];
    % with code.loop("slice", schedule.slices, start=1):
        total += tiles[slice * ${tile_vectors} + place];
    % endwith
    ${common.finish(product, first_row + down, first_column + across * 4, "total", 4)}
% endwith
% endif
