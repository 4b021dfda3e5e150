## A work-group keeps its queries in local memory, and the keys and values pass through it in short stages. Both
## products are register tiles. Between them the scores go to local memory, where a work-item weighs each row.
<%! from fusecl.ir.index import ZERO, unflatten %>
<%namespace name="common" file="tiles.mako"/>
<%namespace name="softmax" file="softmax.mako"/>
<%
    own_row, own_vector = unflatten(item, schedule.items)
    first_row, first_column = tile_row * schedule.rows, tile_column * schedule.columns
%>
## Copy `outers` by `steps` of a matrix to the local array `name`, where the outers of a step lie side by side.
<%def name="copy(name, pitch, matrix, first_outer, first_step, outers, steps)">
    <% piece = Pieces.of(matrix, outers, steps) %>
    % with code.loop("copy", piece.turns(size), unroll=min(4, piece.turns(size))) as turn:
        <% number = item + turn * size %>
        <% outer, step = piece.place(number) %>
        % if number.high >= piece.count:
        if (${number} >= ${piece.count}) break;
        % endif
        const ${hooks.type(piece.width)} piece = ${matrix.load(batch, first_outer + outer, first_step + step, piece.along_steps, piece.width)};
        % if piece.width > 1 and not piece.along_steps:
        ${name}[${(step * pitch + outer) // 4}] = piece;
        % else:
        % for lane in range(piece.width):
        ((__local ${Scalar}*)${name})[${(step + lane) * pitch + outer}] = piece${f".s{lane}" * (piece.width > 1)};
        % endfor
        % endif
    % endwith
</%def>
## Add the product of one stage to `sums`. `line(step)` is where that step of `left` starts, in vectors.
<%def name="multiply(sums, left, line, outers)">
    barrier(CLK_LOCAL_MEM_FENCE);
    % with code.loop("part", schedule.depth // schedule.unrolled_steps, unroll=1) as part:
        % with code.loop("step", schedule.unrolled_steps, unroll="all") as inner:
            <% step = part * schedule.unrolled_steps + inner %>
            <% downs, acrosses = schedule.row_vectors(line(step) + own_row), schedule.stage_vectors(step, own_vector, outers) %>
            ${common.outer_product(sums, left, downs, "stage", acrosses)}
        % endwith
    % endwith
    barrier(CLK_LOCAL_MEM_FENCE);
</%def>
## The caller's body, for each row that this work-item weighs. That is one at most, unless the group is tiny.
<%def name="weighed_rows()">
    % for n in range(schedule.weighed_rows):
    if (${item + n * size} < ${schedule.rows}) {
        ${caller.body(item + n * size, f"peak{n}", f"total{n}", f"shrinkage{n}")}
    }
    % endfor
</%def>
## Turn a row of scores into weights, and say what its sums so far must be multiplied by.
<%def name="weigh(row, peak, total, shrinkage)">
    __local ${Scalar}* own = (__local ${Scalar}*)weights + (${row});
    <% weight = f"own[key * {schedule.weight_pitch}]" %>
    ${Scalar} best = ${peak};
    % with code.loop("key", schedule.keys, unroll=8):
        best = fmax(best, ${weight});
    % endwith
    const ${Scalar} base = ${softmax.base("best")};
    ${Scalar} scale = exp(${peak} - base), added = 0;
    % with code.loop("key", schedule.keys, unroll=8):
        added += ${weight} = exp(${weight} - base);
    % endwith
    ${peak} = best, ${total} = ${total} * scale + added;
    % if may_overflow:
    const ${Scalar} former = ${shrinkage};
    ${shrinkage} = ${softmax.shrinkage(total)};
    scale *= ${shrinkage} / former;
    % with code.loop("key", schedule.keys, unroll=8):
        ${weight} *= ${shrinkage};
    % endwith
    % endif
    scales[${row}] = scale;
</%def>
__local ${Vector} queries[${steps * schedule.rows // 4}], stage[${schedule.depth * schedule.stage_pitch // 4}];
__local ${Vector} weights[${schedule.keys * schedule.weight_pitch // 4}];
__local ${Scalar} scales[${schedule.rows}];
% for n in range(schedule.weighed_rows):
${Scalar} peak${n} = ${hooks.least("least_peak")}, total${n} = 0, shrinkage${n} = 1;
% endfor
${common.zeroed("sums", schedule.item_rows, item_vectors)}
${copy("queries", schedule.rows, queries, first_row, ZERO, schedule.rows, steps)}
% with code.loop("block", blocks, end=needed, unroll=1) as block:
    <% first_key = block * schedule.keys %>
    ${common.zeroed("scores", schedule.item_rows, 1)}
    % with code.loop("round", steps // schedule.depth, unroll=1) as number:
        <% first_step = number * schedule.depth %>
        ${copy("stage", schedule.stage_pitch, keys, first_key, first_step, schedule.keys, schedule.depth)}
        ${multiply("scores", "queries", lambda step: (first_step + step) * (schedule.rows // 4), schedule.keys)}
    % endwith
    % with code.loop("row", schedule.item_rows, unroll="all") as row:
        scores[row][0] = ${hooks.score(batch, first_row + schedule.row(own_row, row), first_key + own_vector * 4 + hooks.lane(4), "scores[row][0]")};
    % endwith
    % for lane in range(4):
    % for vector, place in enumerate(schedule.row_vectors(schedule.weight_line(own_vector * 4 + lane) + own_row)):
    weights[${place}] = (${Vector})(${", ".join(f"scores[{4 * vector + n}][0].s{lane}" for n in range(4))});
    % endfor
    % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    <%self:weighed_rows args="row, peak, total, shrinkage">
        ${weigh(row, peak, total, shrinkage)}
    </%self:weighed_rows>
    barrier(CLK_LOCAL_MEM_FENCE);
    % with code.loop("row", schedule.item_rows, unroll="all") as row:
        % for vector in range(item_vectors):
        sums[row][${vector}] *= scales[${schedule.row(own_row, row)}];
        % endfor
    % endwith
    % with code.loop("round", schedule.keys // schedule.depth, unroll=1) as number:
        <% first_step = number * schedule.depth %>
        ${copy("stage", schedule.stage_pitch, values, first_column, first_key + first_step, schedule.columns, schedule.depth)}
        ${multiply("sums", "weights", lambda step: schedule.weight_line(first_step + step), schedule.columns)}
    % endwith
% endwith
<%self:weighed_rows args="row, peak, total, shrinkage">
    scales[${row}] = (${softmax.floored(total)}) * ${shrinkage};
</%self:weighed_rows>
barrier(CLK_LOCAL_MEM_FENCE);
% with code.loop("row", schedule.item_rows, unroll="all") as row:
    % with code.loop("vector", item_vectors, unroll="all") as vector:
        const ${Vector} mean = sums[row][vector] / scales[${schedule.row(own_row, row)}];
        ${common.finish(weighing, first_row + schedule.row(own_row, row), first_column + own_vector * 4 + vector * schedule.keys, "mean", 4)}
    % endwith
% endwith
