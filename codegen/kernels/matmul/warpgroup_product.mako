## Each warp has 16 columns in registers, and multiplies them by all the rows of a stage in local memory.
<%! from fusecl.ir.index import ZERO, unflatten %>
<%namespace name="tensor" file="tensor_cores.mako"/>
<%namespace name="common" file="tiles.mako"/>
<%
    lane = code.index("lane", "item % 32", 32)
    (left, right), own_column = tiles, item // 32 * 16
    sums = ", ".join(f'"+{"r" if product.in_words else "f"}"(sums[{n}])' for n in range(schedule.item_sums))
    factors = ", ".join("".join(f'"r"(b{turn}_{n}), ' for n in range(4)) + f'"l"(rows + {2 * turn})' for turn in range(turns))
%>
${tensor.local_memory(local_bytes)}
${Scalar} sums[${schedule.item_sums}] = {0};
${tensor.start_pipeline()}
% with code.loop("round", rounds, end=needed, unroll=1):
    <% stage = code.index("stage", f"round % {stages}", stages) %>
    <% later = code.index("later", f"round + {stages - 1}", rounds) %>
    <% vacant = code.index("vacant", f"later % {stages}", stages) %>
    asm volatile("cp.async.wait_group ${stages - 2}; fence.proxy.async.shared::cta;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    ## The address, 1024 bytes from each eight rows to the next, and the 128-byte swizzle.
    const ulong rows = 0x4000004000010000UL | (shared + stage * ${stage_bytes} & 0x3ffff) >> 4;
    ## All registers are set first: a write to one between two instructions would make the first one wait.
    % for turn in range(turns):
    ${tensor.read(f"b{turn}", lane, right, stage * stage_bytes + left.nbytes, own_column, ZERO + turn * cores.steps)}
    ${tensor.prepare(f"b{turn}")}
    % endfor
    asm volatile("${marker}wgmma.fence.sync.aligned; ${schedule.instructions(product, cores)} wgmma.commit_group.sync.aligned;" : ${sums} : ${factors} : "memory");
    ${tensor.refill(vacant, later)}
    ${tensor.commit()}
    asm volatile("${marker}wgmma.wait_group.sync.aligned 0;" : ${sums} :: "memory");
% endwith
barrier(CLK_LOCAL_MEM_FENCE);
% with code.loop("n", schedule.item_sums, unroll="all") as n:
    <% row, column = n // 4 * 8 + lane % 4 * 2 + n % 2, own_column + lane // 4 + n // 2 % 2 * 8 %>
    ((__local ${Scalar}*)words)[${row * schedule.sums_pitch + column}] = sums[n];
% endwith
barrier(CLK_LOCAL_MEM_FENCE);
${common.finish_tile(tile_row * schedule.rows, tile_column * schedule.columns, lambda row, vector: f"((__local {Scalar}4*)words)[{row * (schedule.sums_pitch // 4) + vector}]")}
