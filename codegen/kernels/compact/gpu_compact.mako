## A team has a row, and takes it a tile at a time. Each member packs its share of the tile into local memory,
## from where neighbours write neighbouring elements.
<%namespace name="sums" file="team_sums.mako"/>
${sums.declared(Int)}
__local ${Element} packed[${team * share}];
<% row = code.index("row", "get_group_id(0)", counts.size) %>
if (row * row_length >= length) return;
const ${Int} member = get_local_id(0), stop = min(length, (row + 1) * row_length);
${Int} at = 0, before, total;
% with code.loop("earlier", counts.size, start="member", end="row", step=team) as earlier:
    at += ${operands.load(counts, (earlier,))};
% endwith
${sums.scan(Int, "at", "before", "total")}
at = total;
for (${Int} tile = row * row_length; tile < stop; tile += ${team * share}) {
    const ${Int} first = tile + member * ${share};
    ${Int} own = 0;
    % for n in range(share // width):
    <% index = (code.index(f"vector{n}", f"min(first / {width} + {n}, ({Int}){vectors - 1})", vectors) * width + operands.lane(width),) %>
    const ${Element}${width} elements${n} = ${operands.load_stored(x, index)};
    const int${width} set${n} = ${operands.load(flags, index)};
    % for lane in range(width):
    const int kept${n}_${lane} = set${n}.s${lane} & (first + ${n * width + lane} < stop);
    own += kept${n}_${lane};
    % endfor
    % endfor
    ${sums.scan(Int, "own", "before", "total")}
    % for n in range(share // width):
    % for lane in range(width):
    if (kept${n}_${lane}) packed[before++] = elements${n}.s${lane};
    % endfor
    % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    for (${Int} k = member; k < total; k += ${team}) ${result}[at + k] = packed[k];
    at += total;
}
