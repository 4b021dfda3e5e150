## A work-item has a row. It lists the vectors that have a flag, and then writes all lanes of those, but moves
## on only after a flagged one. So no branch depends on a single flag, and sparse flags cost little.
<% row, whole = code.index("row", "get_global_id(0)", counts.size), x.size // width %>
if (row * row_length >= length) return;
const ${Int} stop = min(length, (row + 1) * row_length);
${Int} at = 0;
% with code.loop("earlier", counts.size, end="row") as earlier:
    at += ${operands.load(counts, (earlier,))};
% endwith
const ${Int} end = at + ${operands.load(counts, (row,))};
% if whole:
for (${Int} first = row * row_length / ${width}; first < stop / ${width} && at < end; first += ${block}) {
    ${Int} listed[${block}], found = 0;
    % with code.loop("tested", whole, start="first", end=f"min(first + {block}, stop / {width})", unroll=1) as tested:
        const int${width} set = ${operands.load(flags, (tested * width + operands.lane(width),))};
        const ulong2 bytes = as_ulong2(convert_char${width}(set));
        listed[found] = tested;
        found += (bytes.x | bytes.y) != 0;
    % endwith
    % with code.loop("n", block, end="found", unroll=1):
        <% index = (code.index("vector", "listed[n]", whole) * width + operands.lane(width),) %>
        ${Element} elements[${width}];
        int steps[${width}];
        vstore${width}(${operands.load_stored(x, index)}, 0, elements);
        vstore${width}(${operands.load(flags, index)} & 1, 0, steps);
        if (at + ${width} <= end) {
            __global ${Element}* to = ${result} + at;
            % for lane in range(width):
            *to = elements[${lane}];
            to += steps[${lane}];
            % endfor
            at = to - ${result};
        } else {
            // What follows `end` is the next row's.
            % with code.loop("lane", width, condition="at < end", unroll=1):
                ${result}[at] = elements[lane];
                at += steps[lane];
            % endwith
        }
    % endwith
}
% endif
% with code.loop("place", x.size, start=f"stop / {width} * {width}", end="stop", condition="at < end", unroll=1) as place:
    ${result}[at] = ${operands.load_stored(x, (place,))};
    at += ${operands.load(flags, (place,))};
% endwith
