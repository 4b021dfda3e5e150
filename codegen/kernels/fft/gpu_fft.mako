## The first stage reads the operands and the last writes the result. Between two stages the team trades its
## elements through local memory: both parts at once if it has two planes, or else one after the other.
<%! from fusecl.codegen.kernels.fft.butterflies import Pair %>
<%
    dtype, stages = operands.dtype, operands.stages
    Real, groups = operands.dialect.type(dtype), -(-operands.count // tile.columns)
    trips = lambda n: range(-(-tile.columns * stages[n].butterflies // team))
    held = lambda n, trip, leg: Pair(f"re{n}_{trip}_{leg}", f"im{n}_{trip}_{leg}")
    member, group = code.index("member", "get_local_id(0)", team), code.index("group", "get_group_id(0)", groups)
    places = {}

    def place_of(n, trip):
        """A member's column and butterfly, and whether it has one. If not, it repeats the last."""
        if (n, trip) not in places:
            number, total, is_own = member + trip * team, tile.columns * stages[n].butterflies, "true"
            if number.high >= total:
                is_own = f"{number} < {total}"
                number = code.index(f"number{n}_{trip}", f"min({number}, ({Int}){total - 1})", total)
            column, butterfly = tile.butterfly(stages[n], number, orders[n])
            column = code.index(f"column{n}_{trip}", column, tile.columns) if column.divisions else column
            butterfly = code.index(f"butterfly{n}_{trip}", butterfly, stages[n].butterflies) if butterfly.divisions else butterfly
            places[n, trip] = column, butterfly, is_own
        return places[n, trip]

    def whole_column(name, column):
        column = group * tile.columns + column
        if column.high < operands.count:
            return column
        return code.index(name, f"min(({Int})({column}), ({Int}){operands.count - 1})", operands.count)
%>
% if stages[1:]:
__local ${Real} planes[${planes}][${tile.columns * tile.pitch}];
% endif
if (${group * tile.columns} >= ${operands.needed}) return;
<%
    def read(column, position):
        if position.low >= operands.given:
            return "0", "0"
        is_zero = f"{position} >= {operands.given} ? 0 : " * (position.high >= operands.given)
        return [is_zero + part for part in operands.element(column, position)]

    radix, total = stages[0].radix, tile.columns * stages[0].butterflies
%>
% if not operands.has_short_producer:
${Real} produced[${len(trips(0))}][${radix}][2];
% with code.loop("trip", len(trips(0)), unroll=1) as trip:
    <%
        number = code.index("number", f"min({member + trip * team}, ({Int}){total - 1})", total)
        column, butterfly = tile.butterfly(stages[0], number, orders[0])
        column = whole_column("read", column)
        first, second = (stages[0].source(butterfly, leg) for leg in (0, 1))
    %>
    % with code.loop("leg", radix, unroll=1):
        <% position = code.index("position", f"{first} + leg * ({second - first})", operands.length) %>
        % for part, value in enumerate(read(column, position)):
        produced[trip][leg][${part}] = ${value};
        % endfor
    % endwith
% endwith
% endif
% for trip in trips(0):
    <% column, butterfly, _ = place_of(0, trip); column = whole_column(f"read{trip}", column) %>
    % for leg in range(radix):
    <% z = read(column, stages[0].source(butterfly, leg)) if operands.has_short_producer else [f"produced[{trip}][{leg}][{part}]" for part in (0, 1)] %>
    % for name, value in zip(held(0, trip, leg), z):
    const ${Real} ${name} = ${value};
    % endfor
    % endfor
% endfor
% for n, stage in enumerate(stages):
    <%
        results = [
            operands.butterfly(stage, place_of(n, trip)[1], [held(n, trip, leg) for leg in range(stage.radix)], 1)
            for trip in trips(n)
        ]
    %>
    % if stage is stages[-1]:
    % for trip in trips(n):
        <% column, butterfly, is_own = place_of(n, trip); written = whole_column(f"written{trip}", column) %>
        <% wanted = group * tile.columns + column %>
        if (${is_own}${f" && {wanted} < {operands.count}" * (wanted.high >= operands.count)}) {
            % for leg, z in enumerate(results[trip]):
            <% position = stage.destination(butterfly, leg) %>
            % if position.high < operands.kept:
            <% operands.store(written, position, z) %>
            % elif position.low < operands.kept:
            if (${position} < ${operands.kept}) {
                <% operands.store(written, position, z) %>
            }
            % endif
            % endfor
        }
    % endfor
    % else:
    % for parts in [(0, 1)] if planes == 2 else [(0,), (1,)]:
        % if n or parts[0]:
        barrier(CLK_LOCAL_MEM_FENCE);
        % endif
        % for trip in trips(n):
        <% column, butterfly, is_own = place_of(n, trip) %>
        if (${is_own}) {
            % for leg, z in enumerate(results[trip]):
            % for part in parts:
            planes[${part % planes}][${tile.place(column, stage.destination(butterfly, leg))}] = ${z[part]};
            % endfor
            % endfor
        }
        % endfor
        barrier(CLK_LOCAL_MEM_FENCE);
        % for trip in trips(n + 1):
        <% column, butterfly, _ = place_of(n + 1, trip) %>
        % for leg in range(stages[n + 1].radix):
        % for part in parts:
        const ${Real} ${held(n + 1, trip, leg)[part]} = planes[${part % planes}][${tile.place(column, stages[n + 1].source(butterfly, leg))}];
        % endfor
        % endfor
        % endfor
    % endfor
    % endif
% endfor
