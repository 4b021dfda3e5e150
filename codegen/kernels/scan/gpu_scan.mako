## A team has a part of a row, and takes it a tile at a time. Each member has `share` neighbouring elements.
##
## There are levels: elements, members, squads of members, tiles, and the same three again for the parts. Each
## level is added up in order, and an element's result adds what precedes it from the innermost level outwards.
## So the last result of any group is rounded just as the next group's start, and a sum of non-negative terms
## cannot fall.
<%! squad_of = lambda team: 1 << team.bit_length() // 2 %>

<%def name="prologue()">
    __local ${Sum} of_members[${team}], of_squads[${team // squad_of(team)}];
    const int member = get_local_id(0), seat = member % ${squad_of(team)};
    ${Sum} in_member[${share}], before_member, before_squad, of_tile, before_tile = ${neutral};
</%def>

## Turns `in_member` into running totals, and finds what precedes the member and its squad.
<%def name="scan_tile()">
    <% squad = squad_of(team) %>
    % for k in range(1, share):
    in_member[${k}] = ${joined(f"in_member[{k - 1}]", f"in_member[{k}]")};
    % endfor
    of_members[member] = in_member[${share - 1}];
    barrier(CLK_LOCAL_MEM_FENCE);
    before_member = before_squad = of_tile = ${neutral};
    #pragma unroll
    for (int k = 0; k < ${squad - 1}; k++) {
        const ${Sum} term = of_members[member - seat + k];
        before_member = k < seat ? ${joined("before_member", "term")} : before_member;
    }
    if (seat == ${squad - 1}) of_squads[member / ${squad}] = ${joined("before_member", f"in_member[{share - 1}]")};
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int k = 0; k < ${team // squad}; k++) {
        const ${Sum} term = of_squads[k];
        before_squad = k == member / ${squad} ? of_tile : before_squad;
        of_tile = ${joined("of_tile", "term")};
    }
</%def>

## What lies past the row's end precedes nothing, so it may be anything.
<%def name="load_tile(row)">
    <% indices = [] %>
    const ${Int} first = tile + member * ${share};
    % for n in range(share // width):
    <% indices.append(code.index(f"vector{n}", f"min(first / {width} + {n}, ({Int}){vectors - 1})", vectors) * width + operands.lane(width)) %>
    const ${Sum}${width} terms${n} = ${operands.load(x, at(row, indices[n]))};
    % for lane in range(width):
    in_member[${n * width + lane}] = terms${n}.s${lane}${" & 1" * (x.dtype == bool)};
    % endfor
    % endfor
    <% return indices %>
</%def>

<%def name="total_parts()">
    ${prologue()}
    <% row, part = code.indices(code.index("group", "get_group_id(0)", rows * parts), row=rows, part=parts) %>
    for (${Int} tile = part * part_length; tile < min(length, (part + 1) * part_length); tile += ${team * share}) {
        <% load_tile(row) %>
        ${scan_tile()}
        before_tile = ${joined("before_tile", "of_tile")};
    }
    if (member == 0) ${operands.pointer(totals, writes=True)}[group] = before_tile;
</%def>

<%def name="scan_parts()">
    ${prologue()}
    <% row, part = code.indices(code.index("group", "get_group_id(0)", rows * parts), row=rows, part=parts) %>
    <% earlier = ["before_member", "before_squad", "before_tile"] %>
    % if parts > 1:
    __local ${Sum} of_parts[3];
    % for k in range(share):
    in_member[${k}] = ${operands.pointer(totals)}[row * ${parts} + min(member * ${share} + ${k}, ${parts - 1})];
    % endfor
    ${scan_tile()}
    if (member == part / ${share}) {
        of_parts[0] = ${neutral};
        % for k in range(1, share):
        if (part % ${share} == ${k}) of_parts[0] = in_member[${k - 1}];
        % endfor
        of_parts[1] = before_member;
        of_parts[2] = before_squad;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const ${Sum} before_part = of_parts[0], before_parts = of_parts[1], before_those = of_parts[2];
    <% earlier += ["before_part", "before_parts", "before_those"] %>
    % endif
    for (${Int} tile = part * part_length; tile < min(length, (part + 1) * part_length); tile += ${team * share}) {
        <% indices = load_tile(row) %>
        ${scan_tile()}
        #pragma unroll
        for (int k = 0; k < ${share}; k++) {
            % for total in earlier:
            in_member[k] = ${joined(total, "in_member[k]")};
            % endfor
        }
        % for n, places in enumerate(indices):
        <% results = [f"in_member[{n * width + lane}]" for lane in range(width)] %>
        if (first + ${(n + 1) * width} <= length) {
            ${operands.store_lanes(at(row, places), results)}
        } else {
            % for lane in range(width - 1):
            if (first + ${n * width + lane} < length) {
                ${operands.store_lanes(at(row, places - operands.lane(width) + lane), [results[lane]])}
            }
            % endfor
        }
        % endfor
        before_tile = ${joined("before_tile", "of_tile")};
    }
</%def>
