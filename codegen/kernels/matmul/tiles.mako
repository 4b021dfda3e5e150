## What the GPU templates share.
<%! from fusecl.ir.index import unflatten %>

## Store a vector of finished sums, as far as it lies inside `result`.
<%def name="finish(result, row, column, total, width)">
    if (${row} < ${result.rows}) {
        <% place = unflatten(row, result.row_shape) %>
        % if result.columns % width == 0:
        if (${column} < ${result.columns}) {
            ${hooks.store(result.out_index(batch, place, column + hooks.lane(width)), total)}
        }
        % else:
        % for lane in range(width):
        if (${column + lane} < ${result.columns}) {
            ${hooks.store(result.out_index(batch, place, column + lane), f"{total}.s{lane}")}
        }
        % endfor
        % endif
    }
</%def>

## Store a tile of sums from local memory. `total_of(row, vector)` gives four of them.
<%def name="finish_tile(first_row, first_column, total_of)">
    <%
        shape = schedule.rows, schedule.columns // 4
        turns = -(-shape[0] * shape[1] // size)
        together = min(turns, 8) if product.columns % 4 == 0 else 1

        def inside(name, position, extent):
            """A place that exists, for the loads of the epilogue."""
            return code.index(name, position if position.high < extent else f"min({position}, ({Int}){extent - 1})", extent)
    %>
    % with code.loop("turn", turns // together, unroll=1) as turn:
        % if shape[0] * shape[1] < size:
        if (item >= ${shape[0] * shape[1]}) break;
        % endif
        <% places = [unflatten((turn * together + k) * size + item, shape) for k in range(together)] %>
        % if product.columns % 4:
        const ${Scalar}4 total = ${total_of(*places[0])};
        ${finish(product, first_row + places[0][0], first_column + places[0][1] * 4, "total", 4)}
        % else:
        <%
            pending = []
            for k, (row, vector) in enumerate(places):
                ends = (first_row + row, product.rows), (first_column // 4 + vector, product.columns // 4)
                down, across = (inside(f"{name}{k}", *end) for name, end in zip(("down", "across"), ends))
                index = product.out_index(batch, unflatten(down, product.row_shape), across * 4 + hooks.lane(4))
                tests = [f"{position} < {extent}" for position, extent in ends if position.high >= extent]
                pending.append((index, hooks.epilogue(index, total_of(row, vector)), " && ".join(tests)))
        %>
        % for index, value, test in pending:
        ${f"if ({test}) " * bool(test)}{
            ${hooks.store_finished(index, value)}
        }
        % endfor
        % endif
    % endwith
</%def>

## One step of a register tile: sums[row][vector] += rows of `left` * columns of `right`, both in local memory.
## Each side is an array of four-wide vectors, and the places of this work-item's in it.
<%def name="outer_product(sums, left, downs, right, acrosses)">
    % for vector, place in enumerate(downs):
    const ${hooks.type(4)} down${vector} = ${left}[${place}];
    % endfor
    % for vector, place in enumerate(acrosses):
    const ${hooks.type(4)} across${vector} = ${right}[${place}];
    % endfor
    % for row in range(4 * len(downs)):
    % for column in range(4 * len(acrosses)):
    <% total = f"{sums}[{row}][{column // 4}].s{column % 4}" %>
    ${total} = ${hooks.multiply_add(f"down{row // 4}.s{row % 4}", f"across{column // 4}.s{column % 4}", total)};
    % endfor
    % endfor
</%def>

<%def name="zeroed(sums, rows, vectors)">
    ${hooks.type(4)} ${sums}[${rows}][${vectors}];
    % for row in range(rows):
    ${" ".join(f"{sums}[{row}][{vector}] = ({hooks.type(4)})(0);" for vector in range(vectors))}
    % endfor
</%def>

## One sum by itself, in plain float32.
<%def name="plain_sum(name, left, right, row, column)">
    float ${name} = 0;
    % with code.loop("step", left.product.steps, end=hooks.rounds(1, left.product), unroll=1) as step:
        ${name} = fma(${left.load(batch, row, step)}, ${right.load(batch, column, step)}, ${name});
    % endwith
</%def>
