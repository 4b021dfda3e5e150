## A warp has some rows of queries, and its scores become the second product's left operand without leaving
## registers. A work-item has a row in each of `halves`, and of each eight keys or columns a pair.
<%!
    from fusecl.codegen.c.dialect import FLOAT
    from fusecl.ir.index import ZERO
%>
<%namespace name="tensor" file="tensor_cores.mako"/>
<%namespace name="common" file="tiles.mako"/>
<%namespace name="softmax" file="softmax.mako"/>
<%
    lane = code.index("lane", "item % 32", 32)
    own_row, exchange = item // 32 * schedule.warp_rows, hooks.dialect.helper("exchange", FLOAT)
    first_row, first_column = tile_row * queries.outers + own_row + lane // 4, tile_column * schedule.columns + lane % 4 * 2
%>
<%def name="fill(stage, block)">
    <% start = stage * stage_bytes + queries.nbytes %>
    ${tensor.fill(keys, start, block * schedule.keys, ZERO)}
    ${tensor.fill(values, start + keys.nbytes, tile_column * schedule.columns, block * schedule.keys)}
    ${tensor.commit()}
</%def>
<%def name="multiply(sums, tile, start, step)">
    % for across in range(tile.outers // 16):
    ${tensor.read(f"b{across}", lane, tile, start, ZERO + 16 * across, ZERO + step)}
    ${tensor.prepare(f"b{across}")}
    % for down, half in halves:
    ${tensor.multiply(f"{sums}[{down}][{2 * across + half}]", f"a{down}", f"b{across}", half)}
    % endfor
    % endfor
</%def>
## Turn one row's scores into weights. Four neighbouring work-items share the row.
<%def name="weigh(down, half, first_key)">
    <% pair, peak, total = [f"scores[{down}][across][{2 * half + n}]" for n in range(2)], f"peak{down}_{half}", f"total{down}_{half}" %>
    float best = ${peak};
    % with code.loop("across", key_pairs, unroll="all") as across:
        <% key = first_key + across * 8 + lane % 4 * 2 + hooks.lane(2) %>
        <% score = hooks.score(batch, first_row + 16 * down + 8 * half, key, f"(float2)({pair[0]}, {pair[1]})") %>
        ${pair[0]} = ${score}.s0, ${pair[1]} = ${score}.s1;
        best = fmax(best, fmax(${pair[0]}, ${pair[1]}));
    % endwith
    best = fmax(best, ${exchange}(best, 1));
    best = fmax(best, ${exchange}(best, 2));
    const float base = ${softmax.base("best")}, scale = native_exp(${peak} - base);
    ${peak} = best, ${total} *= scale;
    % with code.loop("across", key_pairs, unroll="all"):
        % for name in pair:
        ${total} += ${name} = native_exp(${name} - base);
        % endfor
    % endwith
    % with code.loop("across", column_pairs, unroll="all"):
        sums[${down}][across][${2 * half}] *= scale, sums[${down}][across][${2 * half + 1}] *= scale;
    % endwith
</%def>
## The weights of one instruction's keys, as its left operand.
<%def name="as_operand(down, step)">
    % for n in range(4):
    % if cores.step_bytes == 2:
    <% low, high = (f"scores[{down}][{step // 8 + n // 2}][{n % 2 * 2 + part}]" for part in range(2)) %>
    uint a${down}_${n};
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(a${down}_${n}) : "f"(${high}), "f"(${low}));
    % else:
    uint a${down}_${n} = as_uint(scores[${down}][${step // 8}][${n % 2 * 2 + n // 2}]);
    % endif
    % endfor
    ${tensor.prepare(f"a{down}")}
</%def>
${tensor.local_memory(queries.nbytes + 2 * stage_bytes)}
float sums[${downs}][${column_pairs}][4] = {0};
% for down, half in halves:
float peak${down}_${half} = ${hooks.least("least_peak")}, total${down}_${half} = 0;
% endfor
${tensor.fill(queries, ZERO, tile_row * queries.outers, ZERO)}
${fill(ZERO, ZERO)}
% with code.loop("block", blocks, end=needed, unroll=1) as block:
    <% start = code.index("stage", "block & 1", 2) * stage_bytes + queries.nbytes %>
    <% following = code.index("next", "block + 1", blocks) %>
    <% vacant = code.index("vacant", "next & 1", 2) %>
    ${tensor.wait(0)}
    if (next < ${needed}) {
        ${fill(vacant, following)}
    }
    float scores[${downs}][${key_pairs}][4] = {0};
    % for step in range(0, keys.steps, cores.steps):
    {
        % for down in range(downs):
        ${tensor.read(f"a{down}", lane, queries, ZERO, own_row + 16 * down, ZERO + step)}
        ${tensor.prepare(f"a{down}")}
        % endfor
        ${multiply("scores", keys, start, step)}
    }
    % endfor
    % for down, half in halves:
    {
        ${weigh(down, half, block * schedule.keys)}
    }
    % endfor
    % for step in range(0, schedule.keys, cores.steps):
    {
        % for down in range(downs):
        ${as_operand(down, step)}
        % endfor
        ${multiply("sums", values, start + keys.nbytes, step)}
    }
    % endfor
% endwith
int is_finite = 1;
% for down, half in halves:
<% total = f"total{down}_{half}" %>
${total} += ${exchange}(${total}, 1);
${total} += ${exchange}(${total}, 2);
${total} = 1 / (${softmax.floored(total)});
% with code.loop("across", column_pairs, unroll="all") as across:
    const float2 mean = (float2)(sums[${down}][across][${2 * half}], sums[${down}][across][${2 * half + 1}]) * ${total};
    is_finite &= isfinite(mean.s0 + mean.s1)${"" if cores.splits else f" | !isfinite({total})"};
    ${common.finish(weighing, first_row + 16 * down + 8 * half, first_column + across * 8, "mean", 2)}
% endwith
% endfor
% if may_overflow:
## Sums of huge values overflow, and an infinity splits into NaN. A work-item that got either computes its results
## again, with weights that are small enough for any total.
% with code.loop("place", len(halves) * column_pairs, condition="!is_finite", unroll=1) as place:
    <% row, column = first_row + place // column_pairs * 8, first_column + place % column_pairs * 8 %>
    float peak = ${hooks.least("least_peak")}, total = 0;
    float2 sum = 0;
    const float shrinkage = ${softmax.shrinkage(f"{product.columns}.0f")};
    % with code.loop("key", product.columns, unroll=1) as key:
        ${common.plain_sum("product", queries.matrix, keys.matrix, row, key)}
        <% score, value = hooks.score(batch, row, key, "product"), values.matrix.load(batch, column, key, False, 2) %>
        const float best = fmax(peak, ${score}), base = ${softmax.base("best")};
        const float scale = exp(peak - base), weight = exp(${score} - base);
        peak = best, total = total * scale + weight, sum = sum * scale + weight * shrinkage * ${value};
    % endwith
    const float2 mean = sum / (${softmax.floored("total")}) / shrinkage;
    ${common.finish(weighing, row, column, "mean", 2)}
% endwith
% endif
