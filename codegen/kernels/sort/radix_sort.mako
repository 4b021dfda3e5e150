## A digit is the byte of the key at `shift`. `counts` has one number for each row, digit and part.
<%! from fusecl.ir.index import unflatten %>
<%namespace name="held" file="sorted_tiles.mako"/>
<%namespace name="sums" file="team_sums.mako"/>

<%def name="own_part()">
    const ${Int} part = get_group_id(0) % ${parts}, start = part * ${part_length};
    const ${Int} stop = min(length, start + ${part_length}), offset = row * ${x.shape[-1]};
    if (row >= rows) return;
</%def>

## Past the end of the part it repeats the last element.
<%def name="load(row, slot, value)">
    <% place = code.index("place", f"min(first + {slot}, stop - 1)", x.shape[-1]) %>
    ${value} = ${f"{operands.pointer(source[0])}[offset + place]" if source else operands.load(x, (*unflatten(row, x.shape[:-1]), place))};
</%def>

<%def name="count()">
    <% copies, batch = 2, share if source or repeats_producer else 1 %>
    __local int seen[${digits * copies}];
    <% row = code.index("row", f"get_group_id(0) / {parts}", x.size // x.shape[-1]) %>
    ${own_part()}
    const int member = get_local_id(0);
    for (int k = member; k < ${digits * copies}; k += ${team}) seen[k] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (${Int} first = start; first < stop; first += ${team * batch}) {
        % for n in range(batch):
        ${types[0]} value${n};
        {
            ${load(row, f"{n * team} + member", f"value{n}")}
        }
        % endfor
        % for n in range(batch):
        if (first + ${n * team} + member < stop) atomic_inc(seen + ${keys.byte(f"value{n}", "shift")} * ${copies} + member % ${copies});
        % endfor
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int digit = member; digit < ${digits}; digit += ${team}) {
        ${operands.pointer(counts, True)}[(row * ${digits} + digit) * ${parts} + part] = ${" + ".join(f"seen[digit * {copies} + {k}]" for k in range(copies))};
    }
</%def>

## Turns the counts of one digit into those of all earlier parts.
<%def name="add_up()">
    <% each = -(-parts // team) %>
    ${sums.declared(Int)}
    if (get_group_id(0) / ${digits} >= rows) return;
    __global ${Int}* counted = ${operands.pointer(counts, True)} + get_group_id(0) * ${parts};
    const int first = get_local_id(0) * ${each}, stop = min(first + ${each}, ${parts});
    ${Int} own = 0, before, total;
    for (int part = first; part < stop; part++) own += counted[part];
    ${sums.scan(Int, "own", "before", "total")}
    for (int part = first; part < stop; part++) {
        const ${Int} count = counted[part];
        counted[part] = before;
        before += count;
    }
    if (first == 0) ${operands.pointer(totals, True)}[get_group_id(0)] = total;
</%def>

## Sorts the tile by four bits. A member counts its share in the sixteen nibbles of one register, and the team adds
## up those counts two to a word. The padding spreads each member's eight words over the banks.
<%def name="split(shift)">
    ulong counted = 0;
    % for n in range(share):
    % for f in range(len(types)):
    e${n}_${f} = tile${f}[member * ${share} + ${n}];
    % endfor
    const int nibble${n} = ${keys.byte(f"e{n}_0", "shift")} >> ${shift} & 15, rank${n} = counted >> 4 * nibble${n} & 15;
    counted += 1UL << 4 * nibble${n};
    % endfor
    % for k in range(8):
    ${counter(f"{k * team} + member")} = ((uint)counted >> ${4 * k} & 15) | ((uint)(counted >> ${32 + 4 * k}) & 15) << 16;
    % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    % for k in range(8):
    const ${Int} pair${k} = ${counter(f"8 * member + {k}")};
    % endfor
    ${sums.scan(Int, " + ".join(f"pair{k}" for k in range(8)), "before", "total")}
    before += (total & 0xffff) << 16;
    % for k in range(8):
    ${counter(f"8 * member + {k}")} = before;
    before += pair${k};
    % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
    % for n in range(share):
    {
        const int slot = (${counter(f"(nibble{n} & 7) * {team} + member")} >> (nibble${n} & 8) * 2 & 0xffff) + rank${n};
        % for f in range(len(types)):
        tile${f}[slot] = e${n}_${f};
        % endfor
    }
    % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
</%def>

<%def name="counter(k)">counters[${k} + ((${k}) >> 5)]</%def>

## Each tile is sorted by its digits first, so that neighbours write neighbouring elements.
<%def name="move()">
    <% each = -(-digits // team) %>
    ${held.declared()}
    ${sums.declared(Int)}
    __local int counters[${8 * team + team // 4}], ends[${digits}];
    __local ${Int} places[${digits}];
    <% row = code.index("row", f"get_group_id(0) / {parts}", x.size // x.shape[-1]) %>
    ${own_part()}
    __global const ${Int}* row_totals = ${operands.pointer(totals)} + row * ${digits};
    ${Int} own = 0, before, total;
    for (int k = 0; k < ${each}; k++) own += row_totals[member * ${each} + k];
    ${sums.scan(Int, "own", "before", "total")}
    for (int k = 0; k < ${each}; k++) {
        const int digit = member * ${each} + k;
        places[digit] = offset + before + ${operands.pointer(counts)}[(row * ${digits} + digit) * ${parts} + part];
        before += row_totals[digit];
        ends[digit] = 0;
    }
    #pragma unroll 1
    for (${Int} first = start; first < stop; first += ${team * share}) {
        const int count = min((${Int})${team * share}, stop - first);
        % with code.loop("n", share, unroll="all" if source or repeats_producer else 1):
            const int slot = n * ${team} + member;
            ${load(row, "slot", f"const {types[0]} value")}
            tile0[slot] = slot < count ? value : ${last};
            % if types[1:]:
            tile1[slot] = ${f"{operands.pointer(source[1])}[offset + place]" if source else "place"};
            % endif
        % endwith
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll 1
        for (int bits = 0; bits < 8; bits += 4) {
            ${split("bits")}
        }
        // While the tile is written, each digit's place is that of the tile's first slot.
        % for n in range(share):
        const int digit${n} = ${keys.byte(f"tile0[{n * team} + member]", "shift")};
        if (${n * team} + member < count) {
            const int slot = ${n * team} + member, earlier = ${keys.byte("tile0[max(slot - 1, 0)]", "shift")};
            if (earlier != digit${n}) places[digit${n}] -= slot, ends[earlier] = slot;
            if (slot == count - 1) ends[digit${n}] = count;
        }
        % endfor
        barrier(CLK_LOCAL_MEM_FENCE);
        % for n in range(share):
        if (${n * team} + member < count) {
            ${held.write(f"places[digit{n}] + {n * team} + member", f"{n * team} + member")}
        }
        % endfor
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int digit = member; digit < ${digits}; digit += ${team}) places[digit] += ends[digit], ends[digit] = 0;
    }
</%def>
