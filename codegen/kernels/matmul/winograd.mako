## A work-item has some 2×2 patches of outputs and some panels of filters. For each chunk of channels it transforms
## the 4×4 inputs of its patches, and multiplies them at each of those 16 points.
<%! from fusecl.ir.index import ZERO, unflatten %>
<%namespace name="registers" file="register_tile.mako"/>
## The image and the place of the patch `n`. Spare patches repeat the last one.
<%def name="locate()">
    <% patch = code.index("patch", f"min(first + n, ({Int})({count} - 1))", all_patches) %>
    % if needed:
    <%
        _, down, across = needed
        places = {"image": f"patch / {across} / {down}", "patch_y": f"patch / {across} % {down}", "patch_x": f"patch % {across}"}
        return [code.index(name, value, n) for (name, value), n in zip(places.items(), patches)]
    %>
    % endif
    <% return code.indices(patch, image=patches[0], patch_y=patches[1], patch_x=patches[2]) %>
</%def>
## One of a patch's four lines along an axis, clamped, and a mask that is 0 on padding.
<%def name="line(axis, n, before, extent)">
    <% clamped = code.index(f"{axis}{n}", f"clamp(patch_{axis} * 2 + {n - before}, ({Int})0, ({Int}){extent - 1})", extent) %>
    const ${Int} has_${axis}${n} = -(${axis}${n} == patch_${axis} * 2 + ${n - before});
    <% return clamped %>
</%def>
<%def name="transform_inputs(first_channel)">
    <% image, _, _ = locate() %>
    <% ys = [line("y", n, product.window.padding[0][0], product.left.shape[2]) for n in range(4)] %>
    <% xs = [line("x", n, product.window.padding[1][0], product.left.shape[3]) for n in range(4)] %>
    % with code.loop("vector", chunk_vectors, unroll=1) as vector:
        % for y in range(4):
        <% pixels = [hooks.load(product.left, (image, first_channel + vector * width + hooks.lane(width), ys[y], x), width) for x in xs] %>
        % for x, pixel in enumerate(pixels):
        const ${Vector} d${y}${x} = as_${Vector}(as_int${width}(${pixel}) & (int)(has_y${y} & has_x${x}));
        % endfor
        % for x, text in enumerate(input_transform(f"d{y}{n}" for n in range(4))):
        const ${Vector} e${y}${x} = ${text};
        % endfor
        % endfor
        % for x in range(4):
        % for y, text in enumerate(input_transform(f"e{n}{x}" for n in range(4))):
        inputs[${4 * y + x}][n * ${chunk_vectors} + vector] = ${text};
        % endfor
        % endfor
    % endwith
</%def>
<%def name="multiply(first_channel)">
    <% panel, point = code.index("panel", "turn / 16", schedule.panels), code.index("point", "turn % 16", 16) %>
    ## The filters outgrow the caches, so each turn prefetches those of the next.
    <%
        turns = chunks * schedule.panels * 16
        later = code.index("later", f"(chunk * {schedule.panels * 16} + turn + 1) % {turns}", turns)
        later_chunk, later_panel, later_point = unflatten(later, (chunks, schedule.panels, 16))
        packed = hooks.address(filters, (first_column + later_panel * panel_columns, later_chunk * chunk_channels, later_point))
    %>
    % if packed:
    size_t ahead = ${packed};
    % endif
    % with code.loop("tile", schedule.tiles, unroll=1):
        const float* rows = (const float*)inputs[point] + tile * ${schedule.rows * chunk_channels};
        ${Vector}* kept = sums[point] + (panel * ${item_patches} + tile * ${schedule.rows}) * ${panel_vectors};
        ${registers.zeroed(schedule.rows, panel_vectors)}
        % with code.loop("step", chunk_channels, unroll=1) as step:
            % if packed:
            ${hooks.prefetch("ahead", prefetched_bytes)}
            % endif
            <% column = first_column + panel * panel_columns + hooks.lane(width) %>
            <% columns = [hooks.load(filters, (column + n * width, first_channel + step, point), width) for n in range(panel_vectors)] %>
            % for row in range(schedule.rows):
            ${registers.multiply_add(row, f"({Vector})(rows[{row * chunk_channels} + step])", columns)}
            % endfor
        % endwith
        if (chunk) {
            <%registers:each rows="${schedule.rows}" vectors="${panel_vectors}" args="row, vector, total">
                ${total} += kept[${row * panel_vectors + vector}];
            </%registers:each>
        }
        <%registers:each rows="${schedule.rows}" vectors="${panel_vectors}" args="row, vector, total">
            kept[${row * panel_vectors + vector}] = ${total};
        </%registers:each>
    % endwith
</%def>
<%def name="finish(column)">
    <% image, patch_y, patch_x = locate() %>
    const ${Int} at = (vector / ${panel_vectors} * ${item_patches} + n) * ${panel_vectors} + vector % ${panel_vectors};
    % for y in range(4):
    % for x, text in enumerate(output_transform(f"sums[{4 * y + n}][at]" for n in range(4))):
    const ${Vector} f${y}${x} = ${text};
    % endfor
    % endfor
    ${Vector} outputs[4] = {${", ".join(output_transform(f"f{n}{x}" for n in range(4))[y] for y in range(2) for x in range(2))}};
    ## The transforms turn an infinity into NaN, so such a patch is summed again as it is written.
    const ${Vector} all = outputs[0] + outputs[1] + outputs[2] + outputs[3];
    if (any(all - all != 0)) {
        % with code.loop("corner", 4, unroll=1) as corner:
            ${Vector} sum = 0;
            % with code.loop("step", product.steps, unroll=1) as step:
                <% channel, *taps = unflatten(step, (product.channels, 3, 3)) %>
                <% index = product.left_index(ZERO, (image, patch_y * 2 + corner // 2, patch_x * 2 + corner % 2), taps, channel) %>
                sum += ${hooks.load_or_zero(product.left, index, product.unpadded(index))} * ${hooks.load(product.right, (column, channel, *taps), width)};
            % endwith
            outputs[corner] = sum;
        % endwith
    }
    % with code.loop("corner", 4, unroll="all"):
        <% y = code.index("y", "patch_y * 2 + corner / 2", product.row_shape[1]) %>
        <% x = code.index("x", "patch_x * 2 + corner % 2", product.row_shape[2]) %>
        if (y >= ${product.row_shape[1]} || x >= ${product.row_shape[2]}) continue;
        ${hooks.store((image, column, y, x), "outputs[corner]")}
    % endwith
</%def>
const ${Int} item = get_global_id(0);
<% first_column = code.index("part", f"item / {shares}", parts) * (schedule.panels * panel_columns) %>
const ${Int} first = item % ${shares} * ${item_patches};
% if needed:
if (first >= ${count}) return;
% endif
## Spare vectors keep the 16 streams in different cache sets.
${Vector} inputs[16][${item_patches * chunk_vectors + 2}], sums[16][${schedule.panels * item_patches * panel_vectors + 2}];
% with code.loop("chunk", chunks, unroll=1) as chunk:
    % with code.loop("n", item_patches, unroll=1):
        ${transform_inputs(chunk * chunk_channels)}
    % endwith
    % with code.loop("turn", schedule.panels * 16, unroll=1):
        ${multiply(chunk * chunk_channels)}
    % endwith
% endwith
% with code.loop("vector", schedule.panels * panel_vectors, unroll=1) as vector:
    % with code.loop("n", item_patches, end=f"min(({Int}){item_patches}, {count} - first)", unroll=1):
        ${finish(first_column + vector * width + hooks.lane(width))}
    % endwith
% endwith
