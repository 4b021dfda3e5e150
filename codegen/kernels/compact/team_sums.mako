## Running sums over the `team` members of a work-group, in two levels. All members must reach them.
<%! squad_of = lambda team: 1 << team.bit_length() // 2 %>

<%def name="declared(Sum)">
    __local ${Sum} member_sums[${team}], squad_sums[${team // squad_of(team)}];
</%def>

## Sets `before` to the sum of `value` over the earlier members, and `total` to that over all.
<%def name="scan(Sum, value, before, total)">
    <% squad = squad_of(team) %>
    {
        const int self = get_local_id(0), place = self % ${squad};
        const ${Sum} term = ${value};
        member_sums[self] = term;
        barrier(CLK_LOCAL_MEM_FENCE);
        ${before} = ${total} = 0;
        #pragma unroll
        for (int k = 0; k < ${squad}; k++) ${before} += k < place ? member_sums[self - place + k] : 0;
        if (place == ${squad - 1}) squad_sums[self / ${squad}] = ${before} + term;
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int k = 0; k < ${team // squad}; k++) {
            const ${Sum} sum = squad_sums[k];
            ${before} += k < self / ${squad} ? sum : 0;
            ${total} += sum;
        }
    }
</%def>
