## An element is one or two integer `words`, which lie in planes of their own. Rows are padded with the greatest
## element to whole runs, and a run is what the networks hold in registers.
<%!
    from fusecl.codegen.c.dialect import converted, vector_name
    from fusecl.codegen.kernels.sort.networks import Exchange
    from fusecl.ir.index import unflatten
%>
<%def name="Word()">${vector_name(word)}</%def>
<%def name="Vector()">${vector_name(word, width)}</%def>
<%def name="greatest()">(${Vector()})(${vector_name(word).upper()}_MAX)</%def>
<%def name="lanes()">(${Vector()})(${", ".join(map(str, range(width)))})</%def>

<%def name="before(a, b)">\
% if words == 1:
(${a[0]} < ${b[0]})\
% else:
(${a[0]} < ${b[0]} | ${a[0]} == ${b[0]} & ${a[1]} < ${b[1]})\
% endif
</%def>

<%def name="shuffled(names, picks)">\
% if "clang" in operands.dialect.target.features:
__builtin_shufflevector(${names[0]}, ${names[-1]}, ${", ".join(map(str, picks))})\
% else:
(${Vector()})(${", ".join(f"{names[k // width]}.s{k % width:x}" for k in picks)})\
% endif
</%def>

## Vector `n` has its word `w` in `e{n}_{w}`.
<%def name="apply(network)">
    % for step in network.steps:
    % if isinstance(step, Exchange):
    <% a, b = ([f"e{n}_{w}" for w in range(words)] for n in step) %>
    {
        const ${Vector()} swaps = ${before(b, a)};
        % for p, q in zip(a, b):
        { const ${Vector()} low = swaps ? ${q} : ${p}; ${q} = swaps ? ${p} : ${q}; ${p} = low; }
        % endfor
    }
    % else:
    % for names in ([f"e{n}_{w}" for n in step.vectors] for w in range(words)):
    {
        % for k, picks in enumerate(step.lanes):
        const ${Vector()} new${k} = ${shuffled(names, picks)};
        % endfor
        ${" ".join(f"{name} = new{k};" for k, name in enumerate(names))}
    }
    % endfor
    % endif
    % endfor
</%def>

<%def name="declare_run(name)">
    ${Vector()} ${", ".join(f"{name}{n}_{w}" for n in range(run // width) for w in range(words))};
</%def>

<%def name="read_run(name, pointer, stride, order=None)">
    % for k, n in enumerate(order or range(run // width)):
    % for w in range(words):
    ${name}${n}_${w} = ${operands.read(word, width, f"{pointer} + {w * stride + k * width}")};
    % endfor
    % endfor
</%def>

<%def name="write_run(network, pointer, stride)">
    % for k, n in enumerate(network.results):
    % for w in range(words):
    ${operands.write(word, width, f"{pointer} + {w * stride + k * width}", f"e{n}_{w}")};
    % endfor
    % endfor
</%def>

## Takes the least `run` elements from `left` up to `middle` and from `right` up to `stop`. Where values repeat or
## are already in order, they often come from one side alone. That is not tried after a step that `is_mixed`.
<%def name="merge_step(stride)">
    <% element = lambda at: [f"from[{w * stride} + {at}]" for w in range(words)] %>
    ${declare_run("e")}
    % for at, end, other, other_end in (("left", "middle", "right", "stop"), ("right", "stop", "left", "middle")):
    if (!is_mixed && ${end} - ${at} >= ${run} && (${other} == ${other_end} || !${before(element(other), element(f"{at} + {run - 1}"))})) {
        ${read_run("e", f"from + {at}", stride, merging.results)}
        ${at} += ${run};
    } else
    % endfor
    {
        ${interleave(stride)}
    }
</%def>

## Against the reverse of the other side, the lesser of each pair are the least, so the network needs no others.
<%def name="interleave(stride)">
    <% vectors = run // width %>
    ${declare_run("f")}
    % for name, at, end in (("e", "left", "middle"), ("f", "right", "stop")):
    ${read_run(name, f"from + {at}", stride)}
    if (${end} - ${at} < ${run}) {
        % for n in range(vectors):
        % for w in range(words):
        ${name}${n}_${w} = ${lanes()} < (${Word()})(${end} - ${at} - ${n * width}) ? ${name}${n}_${w} : ${greatest()};
        % endfor
        % endfor
    }
    % endfor
    ${Vector()} taken${width} = 0;
    % for n in range(vectors):
    {
        % for w in range(words):
        const ${Vector()} other${w} = ${shuffled([f"f{vectors - 1 - n}_{w}"], range(width)[::-1])};
        % endfor
        const ${Vector()} takes = ${before([f"other{w}" for w in range(words)], [f"e{n}_{w}" for w in range(words)])};
        taken${width} -= takes;
        % for w in range(words):
        e${n}_${w} = takes ? other${w} : e${n}_${w};
        % endfor
    }
    % endfor
    % for half in (width >> k for k in range(1, width.bit_length())):
    const ${vector_name(word, half)} taken${half} = taken${2 * half}.lo + taken${2 * half}.hi;
    % endfor
    left = min(left + ${run} - (long)taken1, middle);
    right += taken1;
    is_mixed = taken1 & ${run - 1};
    ${apply(merging)}
</%def>

## Writes the result for the `count` elements at `pointer`, which belong at `first`.
<%def name="deliver(pointer, stride, first, count)">
    <%
        dtype = word if gives_order else operands.dialect.stored(x.dtype)
        def result(lanes):
            return keys.stored("key", lanes) if not gives_order else "key" if words == 2 else "key & 0xffffffffL"
    %>
    {
        __global ${vector_name(dtype)}* result = ${operands.result()} + (long)row * ${x.shape[-1]} + ${first};
        const long count = min((long)${count}, (long)length - ${first});
        long k = 0;
        for (; k + ${width} <= count; k += ${width}) {
            const ${Vector()} key = ${operands.read(word, width, f"{pointer} + {(words - 1) * stride} + k", "global" if pointer == "from" else "private")};
            ${operands.write(dtype, width, "result + k", result(width))};
        }
        #pragma unroll 1
        for (; k < count; k++) {
            const ${Word()} key = ${pointer}[${(words - 1) * stride} + k];
            result[k] = ${result(1)};
        }
    }
</%def>

<%def name="any_lane(mask)">\
% for half in (width >> k for k in range(1, width.bit_length())):
const ${vector_name(word, half)} ${mask}${half} = ${mask}${2 * half}.lo | ${mask}${2 * half}.hi;
% endfor
</%def>

## Zeros and NaNs have been sorted by their bits. If those differ, they are written again in the order they came.
<%def name="settle(row)">
    <% dialect, length_bound = operands.dialect, x.shape[-1] %>
    __global ${operands.stored_type(x.dtype)}* sorted = ${operands.result()} + (long)row * ${length_bound};
    #pragma unroll 1
    for (int tie = 0; tie < 2; tie++) {
        const ${Word()} least = tie ? ${keys.ties[1][0]} : ${keys.ties[0][0]}, most = tie ? ${keys.ties[1][1]} : ${keys.ties[0][1]};
        long at = 0, end = 0;
        % for bound, test in (("at", "< least"), ("end", "<= most")):
        for (long open = length; open > 0;) {
            const ${dialect.type(x.dtype)} value = ${dialect.decoded(f"sorted[{bound} + open / 2]", x.dtype, 1)};
            const int is_past = ${keys.exact("value", 1)} ${test};
            ${bound} += is_past ? open / 2 + 1 : 0;
            open = (open - is_past) / 2;
        }
        % endfor
        if (at == end) continue;
        const ${dialect.type(x.dtype)} first = ${dialect.decoded("sorted[at]", x.dtype, 1)}, final = ${dialect.decoded("sorted[end - 1]", x.dtype, 1)};
        if (${keys.exact("first", 1)} == ${keys.exact("final", 1)}) continue;
        % with code.loop("seen", pitch // width, condition="at < end", unroll=1) as seen:
            const ${dialect.type(x.dtype, width)} values = ${operands.load(x, (*unflatten(row, x.shape[:-1]), seen * width + operands.lane(width)))};
            const ${Vector()} key = ${keys.exact("values", width)}, tied${width} = key >= least & key <= most;
            ${any_lane("tied")}
            if (!tied1) continue;
            ${operands.stored_type(x.dtype)} elements[${width}];
            ${Word()} steps[${width}];
            vstore${width}(${dialect.encoded("values", x.dtype, width)}, 0, elements);
            vstore${width}(-tied${width}, 0, steps);
            if (at + ${width} <= end) {
                % for lane in range(width):
                sorted[at] = elements[${lane}];
                at += steps[${lane}];
                % endfor
            } else {
                for (int lane = 0; lane < ${width} && at < end; at += steps[lane++]) sorted[at] = elements[lane];
            }
        % endwith
    }
</%def>

## A work-item sorts its blocks one by one, between two halves of a workspace that stays in its cache.
<%def name="sort_blocks()">
    <% watches_ties = keys.ties and not gives_order and not to %>
    const long blocks = ${f"(length + {block - 1}L) / {block}" if blocks > 1 else 1};
    const long item = get_global_id(0), tasks = rows * blocks;
    for (long task = tasks * item / ${items}; task < tasks * (item + 1) / ${items}; task++) {
        <% row = code.index("row", "task / blocks", x.size // x.shape[-1]) %>
        const long first = task % blocks * ${block};
        const long size = min(${block}L, (length + ${run - 1}L) / ${run} * ${run} - first);
        __global ${Word()}* from = ${operands.pointer(workspace, True)} + item * ${2 * words * room};
        ${Vector()} tied${width} = 0;
        % with code.loop("vector", pitch // width, start=f"first / {width}", end=f"(first + size) / {width}", unroll=1) as vector:
            const ${operands.dialect.type(x.dtype, width)} values = ${operands.load(x, (*unflatten(row, x.shape[:-1]), vector * width + operands.lane(width)))};
            const long place = (long)vector * ${width};
            const ${Vector()} is_inside = ${lanes()} < (${Word()})min(length - place, ${width}L);
            % if gives_order:
            const ${Vector()} key = ${converted(keys.shared("values", width), word, width)}, position = ${lanes()} + place;
            % else:
            const ${Vector()} key = ${keys.exact("values", width)};
            % endif
            % if watches_ties:
            tied${width} |= is_inside & (key == ${keys.ties[0][0]} | key >= ${keys.ties[1][0]});
            % endif
            % for w, part in enumerate(["key", "position"] if words == 2 else ["key << 32 | position" if gives_order else "key"]):
            ${operands.write(word, width, f"from + {w * room} + (place - first)", f"is_inside ? {part} : {capture(greatest)}")};
            % endfor
        % endwith
        #pragma unroll 1
        for (long place = 0; place < size; place += ${run}) {
            ${declare_run("e")}
            ${read_run("e", "from + place", room)}
            ${apply(sorting)}
            ${write_run(sorting, "from + place", room)}
        }
        % if block > run:
        __global ${Word()}* into = from + ${words * room};
        #pragma unroll 1
        for (long span = ${run}; span < size; span *= 2) {
            #pragma unroll 1
            for (long start = 0; start < size; start += 2 * span) {
                const long middle = min(start + span, size), stop = min(middle + span, size);
                #pragma unroll 1
                for (long place = start, left = start, right = middle, is_mixed = 0; place < stop; place += ${run}) {
                    ${merge_step(room)}
                    ${write_run(merging, "into + place", room)}
                }
            }
            __global ${Word()}* const emptied = from;
            from = into;
            into = emptied;
        }
        % endif
        % if to:
        for (long place = 0; place < size; place += ${width}) {
            % for w in range(words):
            <% kept = operands.read(word, width, f"from + {w * room} + place") %>
            ${operands.write(word, width, f"{operands.pointer(to, True)} + {w * plane} + (long)row * {pitch} + first + place", kept)};
            % endfor
        }
        % else:
        ${deliver("from", room, 0, "size")}
        % endif
        % if watches_ties:
        ${any_lane("tied")}
        if (tied1) {
            ${settle(row)}
        }
        % endif
    }
</%def>

## A work-item fills one chunk of the merge of two sorted spans.
<%def name="merge_blocks()">
    <% chunks = -(-pitch // chunk) %>
    const long row = get_global_id(0) / ${chunks}, first = get_global_id(0) % ${chunks} * ${chunk};
    const long size = (length + ${run - 1}L) / ${run} * ${run};
    if (row >= rows || first >= size) return;
    __global const ${Word()}* from = ${operands.pointer(source)} + row * ${pitch};
    const long start = first / span / 2 * 2 * span, middle = min(start + span, size), stop = min(middle + span, size);
    // Bisect for how much of the left span comes before this chunk.
    long left = max(start, first - (stop - middle));
    for (long most = min(first, middle); left < most;) {
        const long guess = (left + most) / 2, other = middle + first - guess - 1;
        if ${before(*([f"from[{w * plane} + {at}]" for w in range(words)] for at in ("other", "guess")))} most = guess;
        else left = guess + 1;
    }
    #pragma unroll 1
    for (long place = first, right = middle + first - left, is_mixed = 0; place < min(first + ${chunk}, stop); place += ${run}) {
        ${merge_step(plane)}
        % if to:
        ${write_run(merging, f"{operands.pointer(to, True)} + row * {pitch} + place", plane)}
        % else:
        ${Word()} merged[${run}];
        % for k, n in enumerate(merging.results):
        ${operands.write(word, width, f"merged + {k * width}", f"e{n}_{words - 1}", "private")};
        % endfor
        ${deliver("merged", 0, "place", run)}
        % endif
    }
</%def>

<%def name="settle_rows()">
    <% row = code.index("row", "get_global_id(0)", x.size // x.shape[-1]) %>
    if (row >= rows) return;
    ${settle(row)}
</%def>
