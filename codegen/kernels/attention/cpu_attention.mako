## A work-item has a few rows of queries, and both products are register tiles.
<%! from fusecl.ir.index import ZERO %>
<%namespace name="registers" file="register_tile.mako"/>
<%namespace name="softmax" file="softmax.mako"/>
## Joins the halves of the vector `name` until one lane is left, in `name1`.
<%def name="across(name, joined)">
    % for n in (n for n in (8, 4, 2, 1) if n < width):
    <% whole = name if 2 * n == width else f"{name}{2 * n}" %>
    const ${hooks.type(n)} ${name}${n} = ${joined.format(f"{whole}.lo", f"{whole}.hi")};
    % endfor
</%def>
const ${Int} item = get_global_id(0);
<% batch = code.index("batch", f"item / {tiles}", product.batches) %>
<% hooks.leave_in_padding(batch, code.index("first_row", f"item % {tiles} * {schedule.rows}", product.rows), schedule.rows, ZERO) %>
## Spare rows repeat the last one, and are not stored.
<% rows = [code.index(f"row{n}", f"min(first_row + {n}, ({Int}){product.rows - 1})", product.rows) for n in range(schedule.rows)] %>
${Vector} weights[${schedule.rows}][${key_vectors}], sums[${schedule.rows}][${value_panels * value_vectors}] = {0}, totals[${schedule.rows}] = {0};
${Scalar} peaks[${schedule.rows}] = {${", ".join([hooks.least("least_peak")] * schedule.rows)}}, scales[${schedule.rows}];
${Scalar} shrinkages[${schedule.rows}] = {${", ".join(["1"] * schedule.rows)}};
% with code.loop("block", blocks, end=needed, unroll=1) as block:
    <% first_key, panel_keys = block * schedule.keys, width * schedule.vectors %>
    const ${Int} count = min((${Int})${schedule.keys}, ${hooks.rounds(1, weighing)} - block * ${schedule.keys}), vectors = (count + ${width - 1}) / ${width};
    % with code.loop("panel", key_panels, end=f"(count + {panel_keys - 1}) / {panel_keys}", unroll=1) as panel:
        ${registers.zeroed(schedule.rows, schedule.vectors)}
        % with code.loop("step", product.channels, unroll=1) as step:
            <% columns = hooks.right_vectors(product, batch, step, first_key + panel * panel_keys, schedule.vectors, width) %>
            % for n, row in enumerate(rows):
            ${registers.multiply_add(n, f"({Vector})({hooks.load(product.left, product.left_index(batch, (row,), (), step))})", columns)}
            % endfor
        % endwith
        <%registers:each rows="${schedule.rows}" vectors="${schedule.vectors}" args="n, vector, total">
            weights[${n}][panel * ${schedule.vectors} + ${vector}] = ${total};
        </%registers:each>
    % endwith
    % with code.loop("n", schedule.rows, unroll=1):
        <% row = code.index("row", f"min(first_row + n, ({Int}){product.rows - 1})", product.rows) %>
        ${Vector} best = (${Vector})(peaks[n]);
        % with code.loop("vector", key_vectors, end="vectors") as vector:
            <% score = hooks.score(batch, row, first_key + vector * width + hooks.lane(width), "weights[n][vector]") %>
            weights[n][vector] = ${score};
            best = ${score} > best ? ${score} : best;
        % endwith
        ${across("best", "{0} > {1} ? {0} : {1}")}
        const ${Scalar} peak = best1, base = ${softmax.base("peak")};
        scales[n] = exp(peaks[n] - base);
        peaks[n] = peak;
        ${Vector} total = totals[n] * scales[n];
        % with code.loop("vector", key_vectors, end="vectors"):
            total += weights[n][vector] = ${hooks.function("exp", "weights[n][vector] - base", width)};
        % endwith
        totals[n] = total;
        % if may_overflow:
        ${across("total", "{0} + {1}")}
        const ${Scalar} shrinkage = ${softmax.shrinkage("total1")};
        scales[n] *= shrinkage / shrinkages[n];
        shrinkages[n] = shrinkage;
        % with code.loop("vector", key_vectors, end="vectors"):
            weights[n][vector] *= shrinkage;
        % endwith
        % endif
    % endwith
    % with code.loop("panel", value_panels, unroll=1) as panel:
        ${registers.zeroed(schedule.rows, value_vectors)}
        % with code.loop("step", schedule.keys, end="count", unroll=1) as step:
            <% columns = hooks.right_vectors(weighing, batch, first_key + step, panel * (width * value_vectors), value_vectors, width) %>
            % for n in range(schedule.rows):
            ${registers.multiply_add(n, f"({Vector})((({Scalar}*)weights[{n}])[step])", columns)}
            % endfor
        % endwith
        <%registers:each rows="${schedule.rows}" vectors="${value_vectors}" args="n, vector, total">
            <% kept = f"sums[{n}][panel * {value_vectors} + {vector}]" %>
            ${kept} = ${kept} * scales[${n}] + ${total};
        </%registers:each>
    % endwith
% endwith
<% whole, left_over = divmod(weighing.columns, width) %>
% with code.loop("row", product.rows, start="first_row", end=f"min(first_row + {schedule.rows}, ({Int}){product.rows})", unroll=1) as row:
    const ${Vector} lanes = totals[row - first_row];
    ${across("lanes", "{0} + {1}")}
    const ${Scalar} total = (${softmax.floored("lanes1")}) * shrinkages[row - first_row];
    % if whole:
    % with code.loop("vector", whole) as vector:
        ${hooks.store(weighing.out_index(batch, (row,), vector * width + hooks.lane(width)), "sums[row - first_row][vector] / total")}
    % endwith
    % endif
    % if left_over:
    % with code.loop("spare", left_over) as spare:
        ${hooks.store(weighing.out_index(batch, (row,), spare + whole * width), f"(({Scalar}*)&sums[row - first_row][{whole}])[spare] / total")}
    % endwith
    % endif
% endwith
