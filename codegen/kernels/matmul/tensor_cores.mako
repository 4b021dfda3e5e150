## The pieces of kernels on tensor cores.
<%! from fusecl.codegen.c.dialect import HALF %>

## The array `words`, which the other pieces use, and its address `shared`.
<%def name="local_memory(nbytes)">
    __local uint words[${nbytes // 4}] __attribute__((aligned(1024)));
    const uint shared = (uint)(ulong)words;
</%def>

## Start copying a tile to the byte `start` of local memory.
<%def name="fill(tile, start, first_outer, first_step)">
    <% copies, nbytes = -(-tile.pieces // size), tile.width * cores.step_bytes %>
    % with code.loop("copy", copies, unroll=min(copies, 16)) as copy:
        <%
            number = item + copy * size
            outer, step, byte = tile.piece(number, start)
            position = batch, code.named("outer", first_outer + outer), first_step + step
        %>
        % if number.high >= tile.pieces:
        if (${number} >= ${tile.pieces}) break;
        % endif
        % if tile.is_run:
        <% pointer, is_data = tile.matrix.address(*position, tile.width) %>
        asm volatile("cp.async.${"cg" if nbytes == 16 and not tile.is_reread else "ca"}.shared.global [%0], [%1], ${nbytes}, %2;" :: "r"(shared + (uint)(${byte})), "l"(${pointer}), "r"(${f"{is_data} ? {nbytes} : 0" if is_data else nbytes}) : "memory");
        % elif cores.step_bytes == 2:
        ((__local ushort*)words)[${byte // 2}] = ${hooks.dialect.to_bits(tile.matrix.load(*position), HALF, 1)};
        % elif cores.is_double:
        ((__local double*)words)[${byte // 8}] = ${tile.matrix.load(*position)};
        % else:
        words[${byte // 4}] = as_uint(${tile.matrix.load(*position)});
        % endif
    % endwith
</%def>

<%def name="commit()">
    asm volatile("cp.async.commit_group;" ::: "memory");
</%def>

<%def name="wait(pending)">
    asm volatile("cp.async.wait_group ${pending};" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
</%def>

## A product's pipeline is a ring of `stages` places in local memory, each with both `tiles` of one round.
<%def name="fill_stage(stage, number)">
    <% left, right = tiles %>
    ${fill(left, stage * stage_bytes, tile_row * left.outers, number * left.steps)}
    ${fill(right, stage * stage_bytes + left.nbytes, tile_column * right.outers, number * right.steps)}
</%def>

<%def name="start_pipeline()">
    % with code.loop("early", stages - 1, unroll=1) as early:
        ${"" if needed == rounds else "if (early < %s) " % needed}{
            ${fill_stage(early, early)}
        }
        ${commit()}
    % endwith
</%def>

## Start copying the round `later` to the stage that the last round used.
<%def name="refill(vacant, later)">
    if (later < ${needed}) {
        ${fill_stage(vacant, later)}
    }
</%def>

## Read 16 outers by one instruction's steps into the four registers name_0 to name_3, or into two doubles.
<%def name="read(name, lane, tile, start, outer, step)">
    % if cores.is_double:
    % for n in range(2):
    const double ${name}_${n} = ((__local double*)words)[${start // 8 + tile.fragment_double(lane, outer, step, n)}];
    % endfor
    <% return STOP_RENDERING %>
    % endif
    <% registers = [f"{name}_{n}" for n in range(4)] %>
    uint ${", ".join(registers)};
    % if tile.suits_ldmatrix:
    asm volatile("ldmatrix.sync.aligned.m8n8.x4${"" if tile.along_steps else ".trans"}.shared.b16 {%0, %1, %2, %3}, [%4];" : ${", ".join(f'"=r"({r})' for r in registers)} : "r"(shared + (uint)(${start + tile.ldmatrix_byte(lane, outer, step)})) : "memory");
    % else:
    % for n, register in enumerate(registers):
    ${register} = words[${start // 4 + tile.fragment_word(lane, outer, step, n)}];
    % endfor
    % endif
</%def>

## Make float32 registers ready to be multiplied.
<%def name="prepare(name)">
    % for register in (f"{name}_{n}" for n in range(4)):
    % if cores.rounds:
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(${register}) : "f"(as_float(${register})));
    % elif cores.splits:
    const uint ${register}_high = (${register} + 0x1000u) & 0xffffe000u, ${register}_low = as_uint(as_float(${register}) - as_float(${register}_high));
    % endif
    % endfor
</%def>

<%def name="instruction(sums, left, right, half, left_part='', right_part='')">
    % if cores.is_double:
    asm("mma.sync.aligned.${cores.instruction} {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" : ${", ".join(f'"+d"({sums}[{n}])' for n in range(4))} : "d"(${left}_0), "d"(${left}_1), "d"(${right}_${half}));
    % else:
    <% kind = "r" if "s32" in cores.instruction else "f" %>
    asm("mma.sync.aligned.${cores.instruction} {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : ${", ".join(f'"+{kind}"({sums}[{n}])' for n in range(4))} : ${", ".join([*(f'"r"({left}_{n}{left_part})' for n in range(4)), *(f'"r"({right}_{n}{right_part})' for n in (half, half + 2))])});
    % endif
</%def>

## sums[0..3] += left * one half of right's 16 columns.
<%def name="multiply(sums, left, right, half)">
    % if cores.splits:
    ## The cores truncate what they add, so a long sum is kept outside them.
    {
        float part[4] = {0, 0, 0, 0};
        ${instruction("part", left, right, half, "_low", "_high")}
        ${instruction("part", left, right, half, "_high", "_low")}
        ${instruction("part", left, right, half, "_high", "_high")}
        ${" ".join(f"{sums}[{n}] += part[{n}];" for n in range(4))}
    }
    % else:
    ${instruction(sums, left, right, half)}
    % endif
</%def>
