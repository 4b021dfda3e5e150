## A work-item computes some tiles of one line of rows, against one panel of columns.
<%namespace name="registers" file="register_tile.mako"/>
<%def name="multiply(run)">
    <% start = code.index("nth", f"tile - {run.first_tile}", run.tiles) * run.rows + run.first_row %>
    % for test in hooks.in_padding(start, run.rows, line_shape, line_limits):
    if ${test} continue;
    % endfor
    % if test := hooks.below_diagonal(start, (panel + 1) * (width * schedule.vectors)):
    if ${test} continue;
    % endif
    first_row = ${start}, rows = ${run.rows};
    ${registers.zeroed(run.rows, schedule.vectors)}
    % with code.loop("block", blocks, unroll=1) as block, code.rolled_loops("tap", looped_taps) as taps:
        % for expr, limit in factors.line_bounds(start, taps + unrolled_taps[0]):
        if ((u${Int})(${expr}) >= ${limit}) continue;
        % endfor
        <% end = f"min(({Int}){schedule.block}, {product.steps_per_tap} - block * {schedule.block})" if product.steps_per_tap % schedule.block else None %>
        <% end = hooks.rounds(1) if "depth" in product.node.attrs else end %>
        % for last in unrolled_taps:
        % with code.loop("step", schedule.block, end=end, unroll=min(schedule.block, schedule.unroll)) as step:
            % if packed:
            ${hooks.prefetch("ahead", prefetched_bytes)}
            % endif
            <% at = taps + last, block * schedule.block + step %>
            <% columns = [factors.right(vector, *at) for vector in range(schedule.vectors)] %>
            % for row in run.live_rows(last):
            ${registers.multiply_add(row, factors.left(start + row, *at, is_checked=run.on_padding is None), columns)}
            % endfor
        % endwith
        % endfor
    % endwith
    <%registers:each rows="${run.rows}" vectors="${schedule.vectors}" args="row, vector, total">
        sums[${row}][${vector}] = ${total};
    </%registers:each>
</%def>
## The tiles that share a packed panel each prefetch a part of the next one.
<% packed = factors.panel_address() %>
<%def name="aim(sharer)">
size_t ahead = ${packed} + ((size_t)(${sharer}) * ${prefetched_bytes} + ${step_bytes}) * ${product.steps};
</%def>
% if packed and not turns:
${aim(earlier_sharers)}
% endif
% with code.loop("tile", tiles, start=first_tile, end=f"min(({Int})({first_tile + schedule.tiles_per_item}), ({Int}){tiles})", unroll=1):
    ${Vector} sums[${max(run.rows for run in schedule.runs)}][${schedule.vectors}];
    ${Int} first_row, rows;
    % if packed and turns:
    ${aim(f"({line} + tile) % {turns}")}
    % endif
    % for run in schedule.runs:
    ${"" if loop.first else "} else "}${"" if loop.last else f"if (tile < {run.first_tile + run.tiles}) "}{
        ${multiply(run)}
    % endfor
    }
    <% whole, left_over = divmod(product.columns, width) %>
    % with code.loop("row", line_length, start="first_row", end="first_row + rows", unroll=1) as row:
        % if whole:
        % with code.loop("vector", schedule.vectors):
            <% vector = code.index("whole", f"{panel * schedule.vectors} + vector", whole) %>
            % if whole < panels * schedule.vectors:
            if (whole >= ${whole}) break;
            % endif
            ${hooks.store(product.out_index(batch, factors.row(row), vector * width + hooks.lane(width)), "sums[row - first_row][vector]")}
        % endwith
        % endif
        % if left_over:
        % with code.loop("spare", left_over, condition=f"{panel} == {whole // schedule.vectors}", unroll=1) as spare:
            ${hooks.store(product.out_index(batch, factors.row(row), spare + whole * width), f"(({Scalar}*)&sums[row - first_row][{whole % schedule.vectors}])[spare]")}
        % endwith
        % endif
    % endwith
% endwith
