## A work-group computes one tile on tensor cores, while copies of later stages are under way.
<%! from fusecl.ir.index import unflatten %>
<%namespace name="tensor" file="tensor_cores.mako"/>
<%namespace name="common" file="tiles.mako"/>
<%
    lane = code.index("lane", "item % 32", 32)
    (left, right), (downs, acrosses) = tiles, schedule.fragments
    own_slice, warp_row, warp_column = unflatten(item // 32, schedule.warps)
    own_row, own_column = warp_row * schedule.warp_rows, warp_column * schedule.warp_columns
    first_row, first_column = tile_row * schedule.rows, tile_column * schedule.columns
%>
<%def name="read(stage, turn)">
    <% start, step = stage * stage_bytes, (own_slice + turn * schedule.slices) * cores.steps %>
    % for n in range(downs):
    ${tensor.read(f"a{turn}_{n}", lane, left, start, own_row + 16 * n, step)}
    % endfor
    % for n in range(acrosses):
    ${tensor.read(f"b{turn}_{n}", lane, right, start + left.nbytes, own_column + 16 * n, step)}
    % endfor
</%def>
${tensor.local_memory(local_bytes)}
${Scalar} sums[${downs}][${2 * acrosses}][4] = {0};
${tensor.start_pipeline()}
<% stage = code.index("stage", 0, stages, is_constant=False) %>
% with code.loop("round", rounds, end=needed, unroll=1):
    ${tensor.wait(stages - 2)}
    ${read(stage, 0)}
    % if rounds >= stages:
    <% later = code.index("later", f"round + {stages - 1}", rounds) %>
    <% vacant = code.index("vacant", f"stage ? stage - 1 : {stages - 1}", stages) %>
    ${tensor.refill(vacant, later)}
    % endif
    ${tensor.commit()}
    % for turn in range(turns):
        % if turn + 1 < turns:
        ${read(stage, turn + 1)}
        % endif
        % for n in range(downs):
        ${tensor.prepare(f"a{turn}_{n}")}
        % endfor
        % for n in range(acrosses):
        ${tensor.prepare(f"b{turn}_{n}")}
        % endfor
        % for down in range(downs):
        % for across in range(2 * acrosses):
        ${tensor.multiply(f"sums[{down}][{across}]", f"a{turn}_{down}", f"b{turn}_{across // 2}", across % 2)}
        % endfor
        % endfor
    % endfor
    stage = stage == ${stages - 1} ? 0 : stage + 1;
% endwith
## The sums pass through local memory, so that the epilogue is one short loop over whole vectors.
barrier(CLK_LOCAL_MEM_FENCE);
% for down in range(downs):
% for across in range(2 * acrosses):
% for half in range(2):
<% row, column = own_slice * schedule.rows + own_row + 16 * down + 8 * half + lane // 4, own_column + 8 * across + lane % 4 * 2 %>
((__local ${Scalar}2*)words)[${(row * schedule.sums_pitch + column) // 2}] = (${Scalar}2)(sums[${down}][${across}][${2 * half}], sums[${down}][${across}][${2 * half + 1}]);
% endfor
% endfor
% endfor
barrier(CLK_LOCAL_MEM_FENCE);
% if cores.splits:
## An infinity splits into NaN, so whatever is not finite is summed again.
% with code.loop("place", tile_vectors, start="item", step=size, unroll=1) as place:
    <% row, vector = unflatten(place, (schedule.rows, schedule.columns // 4)) %>
    <% parts = [f"parts[{n * schedule.rows * schedule.sums_pitch // 4}]" for n in range(schedule.slices)] %>
    __local float4* parts = (__local float4*)words + (${schedule.sums_vector(0, row, vector)});
    if (all(isfinite(${" + ".join(parts)}))) continue;
    % for part in parts[1:]:
    ${part} = 0;
    % endfor
    % with code.loop("spare", 4, unroll=1) as spare:
        ${common.plain_sum("again", left.matrix, right.matrix, first_row + row, first_column + vector * 4 + spare)}
        ((__local float*)parts)[spare] = again;
    % endwith
% endwith
barrier(CLK_LOCAL_MEM_FENCE);
% endif
${common.finish_tile(first_row, first_column, lambda row, vector: " + ".join(f"((__local {Scalar}4*)words)[{schedule.sums_vector(n, row, vector)}]" for n in range(schedule.slices)))}
