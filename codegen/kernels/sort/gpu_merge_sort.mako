<%! from fusecl.ir.index import unflatten %>
<%namespace name="held" file="sorted_tiles.mako"/>

<%def name="before(a, b)">${f"(!({a} >= {b}) & {a} == {a})" if x.dtype.kind == "f" else f"({a} < {b})"}</%def>

<%def name="put_share()">
    barrier(CLK_LOCAL_MEM_FENCE);
    % for n in range(share):
    % for f in range(len(types)):
    tile${f}[member * ${share} + ${n}] = e${n}_${f};
    % endfor
    % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
</%def>

## Takes the share that starts at `first` in the merge of the runs that lie between `start`, `middle` and `stop`.
<%def name="merge_share(first, start, middle, stop)">
    int left = max(${start}, ${first} - (${stop} - ${middle}));
    for (int most = min(${first}, ${middle}); left < most;) {
        const int guess = (left + most) >> 1;
        const ${types[0]} a = tile0[guess], b = tile0[${middle} + ${first} - guess - 1];
        if ${before("b", "a")} most = guess;
        else left = guess + 1;
    }
    int right = ${middle} + ${first} - left;
    ${types[0]} a = tile0[left], b = tile0[right];
    % for n in range(share):
    {
        const bool takes_right = right < ${stop} & (left >= ${middle} | ${before("b", "a")});
        const int taken = takes_right ? right : left;
        e${n}_0 = takes_right ? b : a;
        % if types[1:]:
        e${n}_1 = tile1[taken];
        % endif
        % if n + 1 < share:
        const ${types[0]} next = tile0[taken + 1];
        if (takes_right) b = next, right++;
        else a = next, left++;
        % endif
    }
    % endfor
</%def>

## A tile is a part of one row, or whole rows of `members` shares each. Padding sorts last, as it comes last.
<%def name="sort_tiles()">
    <% span, most_rows = members * share, x.size // x.shape[-1] %>
    ${held.declared()}
    const ${Int} first_row = get_group_id(0) / ${tiles} * ${team // members}, first = get_group_id(0) % ${tiles} * ${span};
    if (first_row >= rows || first >= length) return;
    % with code.loop("n", share, unroll="all" if repeats_producer else 1):
        const int slot = n * ${team} + member, inside = slot % ${span};
        <% row = code.index("row", f"min(first_row + slot / {span}, rows - 1)", most_rows) %>
        <% place = code.index("place", f"first + min(({Int})inside, length - first - 1)", x.shape[-1]) %>
        const ${types[0]} value = ${operands.load(x, (*unflatten(row, x.shape[:-1]), place))};
        tile0[slot] = inside < length - first ? value : ${last};
    % endwith
    barrier(CLK_LOCAL_MEM_FENCE);
    % for n in range(share):
    e${n}_0 = tile0[member * ${share} + ${n}];
    % if types[1:]:
    e${n}_1 = first + min((${Int})(member % ${members} * ${share} + ${n}), length - first);
    % endif
    % endfor
    // Only neighbours are exchanged, which keeps equal values in order.
    % for n in (n for sweep in range(share) for n in range(sweep % 2, share - 1, 2)):
    {
        const bool swaps = ${before(f"e{n + 1}_0", f"e{n}_0")};
        % for f, Field in enumerate(types):
        { const ${Field} p = e${n}_${f}, q = e${n + 1}_${f}; e${n}_${f} = swaps ? q : p; e${n + 1}_${f} = swaps ? p : q; }
        % endfor
    }
    % endfor
    ${put_share()}
    % if members > 1:
    #pragma unroll 1
    for (int shares = 1; shares < ${members}; shares *= 2) {
        const int start = (member & -(2 * shares)) * ${share}, middle = start + shares * ${share}, stop = middle + shares * ${share};
        ${merge_share(f"member * {share}", "start", "middle", "stop")}
        ${put_share()}
    }
    % endif
    % with code.loop("n", share, unroll="all"):
        const int slot = n * ${team} + member, inside = slot % ${span};
        const ${Int} row = first_row + slot / ${span};
        if (row < rows && inside < length - first) {
            ${held.write(f"row * {x.shape[-1]} + first + inside", "slot")}
        }
    % endwith
</%def>

## A team fills one tile of the merge of two runs, of `run_tiles` tiles each.
<%def name="merge_tiles()">
    <% size, values = team * share, operands.pointer(source[0]) %>
    ${held.declared()}
    __local ${Int} votes[2][${probes}], known[2][2];
    const ${Int} row = get_group_id(0) / ${tiles}, number = get_group_id(0) % ${tiles}, first = number * ${size};
    if (row >= rows || first >= length) return;
    const ${Int} offset = row * ${x.shape[-1]}, run = run_tiles * ${size}, start = (number & -(2 * run_tiles)) * ${size};
    const ${Int} middle = start + min(run, length - start), stop = middle + min(run, length - middle);
    const int count = min((${Int})${size}, stop - first);

    // Search for how much of the left run comes before each end of the tile. Many probes at once hide their latency.
    for (int end = member; end < 2; end += ${team}) {
        known[end][0] = max(start, first + end * count - (stop - middle));
        known[end][1] = min(first + end * count, middle);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll 1
    for (${Int} open = run; open > 0; open /= ${probes}) {
        const ${Int} step = open / ${probes} + 1;
        for (int probe = member; probe < ${2 * probes}; probe += ${team}) {
            const int end = probe / ${probes};
            const ${Int} skipped = (probe % ${probes} + 1) * step - 1;
            ${Int} vote = 0;
            if (skipped < known[end][1] - known[end][0]) {
                const ${Int} guess = known[end][0] + skipped, other = middle + (first + end * count - guess) - 1;
                const ${types[0]} a = ${values}[offset + guess], b = ${values}[offset + other];
                vote = ${before("b", "a")} ? 0 : step;
            }
            votes[end][probe % ${probes}] = vote;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int end = member; end < 2; end += ${team}) {
            known[end][0] += ${" + ".join(f"votes[end][{k}]" for k in range(probes))};
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    const ${Int} from_left = known[0][0], from_right = middle + (first - from_left);
    const int lefts = known[1][0] - from_left;
    % for n in range(share):
    {
        const int slot = min(${n * team} + member, count - 1);
        const ${Int} place = offset + (slot < lefts ? from_left + slot : from_right + (slot - lefts));
        % for f, buffer in enumerate(source):
        e${n}_${f} = ${operands.pointer(buffer)}[place];
        % endfor
    }
    % endfor
    % for n in range(share):
    % for f in range(len(types)):
    tile${f}[${n * team} + member] = e${n}_${f};
    % endfor
    % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    const int own = min(member * ${share}, count);
    ${merge_share("own", 0, "lefts", "count")}
    ${put_share()}
    % with code.loop("n", share, unroll="all"):
        const int slot = n * ${team} + member;
        if (slot < count) {
            ${held.write("offset + first + slot", "slot")}
        }
    % endwith
</%def>
