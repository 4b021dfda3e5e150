## A work-item takes a tile of `width` columns at a time, and runs the stages between two arrays of its own.
## Where `width` does not divide a line or a column, the last vector overlaps the one before. One work-item has both.
<%! from fusecl.codegen.kernels.fft.butterflies import Pair %>
<%
    dtype, per_line = operands.dtype, -(-line // width)
    Vector, lane = operands.dialect.type(dtype, width), operands.lane(width)
    held = lambda array, position: Pair(f"held{array % 2}[{position * 2}]", f"held{array % 2}[{position * 2 + 1}]")
%>
<%def name="assign(target, value)">
    ${target.re} = ${value.re};
    ${target.im} = ${value.im};
</%def>
## Each round turns the bits of an element's position by one. Vector `k` ends as `{name}{rounds}_{k}`.
<%def name="transpose(name, vectors)">
    <% Vector = operands.dialect.type(operands.dtype, width) %>
    % for k, vector in enumerate(vectors):
    const ${Vector} ${name}0_${k} = ${vector};
    % endfor
    % for n in range(width.bit_length() - 1):
    % for k in range(width):
    <% half, pair = 2 * k // width, [f"{name}{n}_{2 * k % width + j}" for j in (0, 1)] %>
    ## PoCL takes three times as long to build the portable form.
    % if "clang" in operands.dialect.target.features:
    const ${Vector} ${name}${n + 1}_${k} = __builtin_shufflevector(${", ".join([*pair, *map(str, range(half, 2 * width, 2))])});
    % else:
    const ${Vector} ${name}${n + 1}_${k} = (${Vector})(${", ".join(f"{x}.{('even', 'odd')[half]}" for x in pair)});
    % endif
    % endfor
    % endfor
</%def>
## Where the vector numbered `number` starts, of those that cover `extent`.
<%
    def start_of(name, number, extent):
        if extent % width == 0:
            return number * width
        return code.index(name, f"min(({Int})({number * width}), ({Int}){extent - width})", extent - width + 1)

    rounds, last = width.bit_length() - 1, len(operands.stages)
%>
${Vector} held0[${2 * operands.length}], held1[${2 * operands.length}];
${Int} first_tile = get_global_id(0) * ${share}, end_tile = min(first_tile + ${share}, (${Int})${tiles});
% if line % width:
first_tile += first_tile % ${per_line} == ${per_line - 1};
end_tile += end_tile % ${per_line} == ${per_line - 1};
% endif
% with code.loop("tile", tiles, start="first_tile", end="end_tile", unroll=1) as tile:
    <% first = code.index("line", tile // per_line, tiles // per_line) * line + start_of("start", code.index("part", tile % per_line, per_line), line) %>
    if (${first} >= ${operands.needed}) return;
    % if reads_along:
    % with code.loop("block", -(-operands.given // width), unroll=1) as block:
        <% position = start_of("position", block, operands.given) %>
        ${Vector} re[${width}], im[${width}];
        % with code.loop("column", width, unroll=1) as column:
            ${assign(Pair("re[column]", "im[column]"), operands.element(first + column, position + lane))}
        % endwith
        % for part, name in enumerate(("re", "im")):
        ${transpose(name, [f"{name}[{k}]" for k in range(width)])}
        % for k in range(width):
        ${held(0, position + k)[part]} = ${name}${rounds}_${k};
        % endfor
        % endfor
    % endwith
    % else:
    % with code.loop("position", operands.given, unroll=1) as position:
        ${assign(held(0, position), operands.element(first + lane, position))}
    % endwith
    % endif
    for (int k = ${2 * operands.given}; k < ${2 * operands.length}; k++) held0[k] = 0;

    % for n, stage in enumerate(operands.stages):
    % with code.loop("butterfly", stage.butterflies, unroll=1) as number:
        <% inputs = [held(n, stage.source(number, leg)) for leg in range(stage.radix)] %>
        % for leg, z in enumerate(operands.butterfly(stage, number, inputs, width)):
        ${assign(held(n + 1, stage.destination(number, leg)), z)}
        % endfor
    % endwith
    % endfor

    % if writes_along:
    % with code.loop("block", -(-operands.kept // width), unroll=1) as block:
        <% position = start_of("position", block, operands.kept) %>
        ${Vector} re[${width}], im[${width}];
        % for part, name in enumerate(("re", "im")):
        ${transpose(name, [held(last, position + k)[part] for k in range(width)])}
        % for k in range(width):
        ${name}[${k}] = ${name}${rounds}_${k};
        % endfor
        % endfor
        % with code.loop("column", width, unroll=1) as column:
            <% operands.store(first + column, position + lane, Pair("re[column]", "im[column]")) %>
        % endwith
    % endwith
    % else:
    % with code.loop("position", operands.kept, unroll=1) as position:
        <% operands.store(first + lane, position, held(last, position)) %>
    % endwith
    % endif
% endwith
