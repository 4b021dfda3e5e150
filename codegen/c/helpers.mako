## Functions that kernels share. T is the type with its width, S one lane of it, and N the width's suffix.
<%!
    import math

    import numpy as np

    from fusecl.codegen.c.dialect import INT
    from fusecl.ir.primitives.random import KEY_PARITY, threefry_schedule
%>
<%namespace name="workarounds" file="workarounds.mako"/>

<%def name="number(value)">${workarounds.number(value)}</%def>
<%def name="mended()">${getattr(workarounds, variant)()}</%def>

<%def name="narrowed()">${workarounds.narrowed()}</%def>
<%def name="hidden_absolute()">${workarounds.hidden_absolute()}</%def>
<%def name="hidden_negative()">${workarounds.hidden_negative()}</%def>
<%def name="widened()">${workarounds.widened()}</%def>

<%def name="pragmas(has_doubles)">
    // NumPy rounds every product, so only those in matmuls and convolutions are fused with their sums.
    #pragma OPENCL FP_CONTRACT OFF
    % if has_doubles:
    #pragma OPENCL EXTENSION cl_khr_fp64 : enable
    % endif
</%def>

<%def name="lanewise(scalar, types, width)">
    <% names = "ab"[: len(types) - 1] %>
    static inline ${types[0]} ${scalar}${width}(${", ".join(f"{t} {n}" for t, n in zip(types[1:], names))}) {
        return (${types[0]})(${", ".join(scalar + "(" + ", ".join(f"{n}.s{lane:x}" for n in names) + ")" for lane in range(width))});
    }
</%def>

<%def name="gamma()">
    // The factorials that a double holds are exact, as in Python.
    static inline ${T} ${name}(${T} x) {
        if (!(x >= 1 && x <= 23 && x == floor(x))) return tgamma(x);
        ${T} product = 1;
        for (int k = 2; k < (int)x; k++) product *= k;
        return product;
    }
</%def>

## For CPUs, whose drivers' is slower. PoCL's also stops short of 1.
<%def name="tanh()">
    <%
        info, bits = np.finfo(dtype), f"u{'int' if S == 'float' else 'long'}{N}"
        # Adding this rounds to a whole number, and leaves that in the lowest bits.
        rounder = 1.5 * 2.0**info.nmant
        # log(2) in two parts. The first has so few bits that its multiples are exact.
        high, low = 355 / 512, -2.1219444005469058e-4
        last_term = max(n for n in range(20) if (math.log(2) / 2) ** n / math.factorial(n) > info.eps / 10)
    %>
    static inline __attribute__((always_inline)) ${T} ${name}(${T} x) {
        #pragma OPENCL FP_CONTRACT ON
        const ${T} twice = fabs(x) > 20 ? ${number(40)} : 2 * fabs(x);
        const ${T} rounded = twice * ${number(1 / math.log(2))} + ${number(rounder)}, whole = rounded - ${number(rounder)};
        const ${T} r = (twice - whole * ${number(high)}) - whole * ${number(low)};
        ${T} series = ${number(1 / math.factorial(last_term))};
        % for n in range(last_term - 1, 1, -1):
        series = series * r + ${number(1 / math.factorial(n))};
        % endfor
        const ${T} scale = as_${T}((as_${bits}(rounded) + ${info.maxexp - 1}) << ${info.nmant});
        // This is exp(twice) - 1.
        const ${T} growth = scale * ((r * r) * series + r) + (scale - 1);
        const ${T} share = (twice > 1 ? ${number(2)} : growth) / (growth + 2);
        return copysign(twice > 1 ? 1 - share : share, x);
    }
</%def>

<%def name="random_bits()">
    // Threefry-2x32-20.
    static inline __attribute__((always_inline)) ${T} ${name}(${T} key, ${T} offset, ${T} counter) {
        key += offset;
        const uint${N} k0 = convert_uint${N}(key), k1 = convert_uint${N}(key >> 32), k2 = k0 ^ k1 ^ ${hex(KEY_PARITY)}u;
        uint${N} x = convert_uint${N}(counter) + k0, y = convert_uint${N}(counter >> 32) + k1;
        % for rotations, first, second, number in threefry_schedule():
        % for distance in rotations:
        x += y; y = (y << ${distance} | y >> ${32 - distance}) ^ x;
        % endfor
        x += k${first}; y += k${second} + ${number}u;
        % endfor
        return upsample(y, x);
    }
</%def>

<%def name="load_clamped(space='global')">
    // Lanes that lie outside the buffer read its nearest element.
    static inline ${T} ${name}(__${space} const ${S}* p, ${variant} first, ${variant} last) {
        if (first >= 0 && first <= last - ${width - 1}) return vload${N}(0, p + first);
        ${S} lanes[${width}];
        #pragma unroll ${1 if dialect.target.is_cpu else width}
        for (int lane = 0; lane < ${width}; lane++) lanes[lane] = p[clamp(first + lane, (${variant})0, last)];
        return vload${N}(0, lanes);
    }
</%def>

<%def name="load_clamped_local()">${load_clamped("local")}</%def>
<%def name="load_clamped_private()">${load_clamped("private")}</%def>

<%def name="likely(test)">${f"__builtin_expect({test}, 1)" if "clang" in dialect.target.features else test}</%def>

## From an array without padding. A vector may reach past its end, where the lanes are never used.
<%def name="load_unpadded()">
    static inline __attribute__((always_inline)) ${T} ${name}(__global const ${S}* p, ${variant} first, ${variant} last) {
        % if width == 1:
        return p[min((u${variant})first, (u${variant})last)];
        % elif dialect.target.compute_capability and T == "float4":
        ## Predicates and no branches, so that the assembler can start several of these before it waits for one.
        const int count = clamp(last + 1 - first, (${variant})0, (${variant})8), skipped = clamp(-first, (${variant})0, (${variant})8);
        const int lanes = (1 << count) - 1 >> skipped << skipped & 15, wanted = lanes == 15 && first % 4 == 0 ? 16 : lanes;
        float x0 = 0, x1 = 0, x2 = 0, x3 = 0;
        asm("{ .reg .pred p; .reg .b32 bit; and.b32 bit, %5, 16; setp.ne.b32 p, bit, 0; @p ld.global.v4.f32 {%0, %1, %2, %3}, [%4]; ${" ".join(f"and.b32 bit, %5, {1 << k}; setp.ne.b32 p, bit, 0; @p ld.global.f32 %{k}, [%4+{4 * k}];" for k in range(4))} }" : "+f"(x0), "+f"(x1), "+f"(x2), "+f"(x3) : "l"(p + first), "r"(wanted) : "memory");
        return (float4)(x0, x1, x2, x3);
        % else:
        if (${likely(f"(u{variant})first < (u{variant})max(last - {width - 2}, ({variant})0)")}) {
            % if not dialect.target.is_cpu:
            if (first % ${width} == 0) return *(__global const ${T}*)(p + first);
            % endif
            return vload${N}(0, p + first);
        }
        ${T} x = 0;
        if (first <= last) {
            % for lane in range(width):
            x.s${f"{lane:x}"} = p[clamp(first + ${lane}, (${variant})0, last)];
            % endfor
        }
        return x;
        % endif
    }
</%def>

## Into an array without padding, of whose row `room` elements are left.
<%def name="store_unpadded()">
    static inline __attribute__((always_inline)) void ${name}(__global ${S}* p, ${T} x, long room) {
        % if width == 1:
        if (room > 0) *p = x;
        % else:
        if (${likely(f"room >= {width}")}) {
            % if not dialect.target.is_cpu:
            if ((size_t)p % sizeof x == 0) *(__global ${T}*)p = x;
            else
            % elif variant == "streaming":
            if ((size_t)p % sizeof x == 0) __builtin_nontemporal_store(x, (__global ${T}*)p);
            else
            % endif
            vstore${N}(x, 0, p);
        } else {
            % for lane in range(width - 1):
            if (room > ${lane}) p[${lane}] = x.s${f"{lane:x}"};
            % endfor
        }
        % endif
    }
</%def>

## Drivers that are built on Clang compile these far faster than vload and vstore, and allow 32 lanes.
<%def name="unaligned()">
    % if width > 16:
    typedef ${S} ${T} __attribute__((ext_vector_type(${width})));
    % endif
    typedef ${S} ${name} __attribute__((ext_vector_type(${width}), aligned(${dtype.itemsize})));
</%def>

## Such a store does not read the line first. The locked instruction that ends a driver's task makes it visible.
<%def name="stream()">
    static inline __attribute__((always_inline)) void ${name}(__global ${S}* p, ${T} x) {
        if ((size_t)p % sizeof x) vstore${N}(x, 0, p);
        else __builtin_nontemporal_store(x, (__global ${T}*)p);
    }
</%def>

## Unlike fma, this is fast on a processor that has no such instruction.
<%def name="multiply_add()">
    static inline __attribute__((always_inline)) ${T} ${name}(${T} a, ${T} b, ${T} c) {
        #pragma OPENCL FP_CONTRACT ON
        return a * b + c;
    }
</%def>

<%def name="from_half()">
    static inline ${T} ${name}(ushort${N} bits) {
        % if dialect.target.compute_capability:
        ${T} x;
        % for lane in [f".s{k:x}" for k in range(width)] if N else [""]:
        { float lane; asm("cvt.f32.f16 %0, %1;" : "=f"(lane) : "h"((ushort)bits${lane})); x${lane} = lane; }
        % endfor
        return x;
        % else:
        return vload_half${N}(0, (const half*)&bits);
        % endif
    }
</%def>

<%def name="to_half()">
    static inline ushort${N} ${name}(${T} x) {
        ushort${N} bits;
        % if dialect.target.compute_capability:
        % for lane in [f".s{k:x}" for k in range(width)] if N else [""]:
        { ushort lane; asm("cvt.rn.f16.f${dtype.itemsize * 8} %0, %1;" : "=h"(lane) : "${S[0]}"((${S})x${lane})); bits${lane} = lane; }
        % endfor
        % else:
        vstore_half${N}_rte(x, 0, (half*)&bits);
        % endif
        return bits;
    }
</%def>

<%def name="next_half()">
    <% to_half, from_half = (dialect.helper(x, dtype) for x in ("to_half", "from_half")) %>
    static inline float ${name}(float a, float b) {
        if (a != a || b != b) return NAN;
        if (a == b) return a;
        if (a == 0) return copysign(0x1p-24f, b);
        return ${from_half}(${to_half}(a) + ((a < b) == (a > 0) ? 1 : -1));
    }
</%def>

<%def name="from_double()">
    static inline float ${name}(ulong bits) {
        const int exponent = (int)(bits >> 52) & 0x7ff;
        const ulong fraction = bits & 0xfffffffffffffUL;
        const float size = exponent == 0x7ff ? (fraction ? NAN : INFINITY) : ldexp((float)(fraction | 1UL << 52), exponent - 1075);
        return bits >> 63 ? -size : size;
    }
</%def>

<%def name="to_double()">
    static inline ulong ${name}(float x) {
        const ulong sign = (ulong)(as_uint(x) >> 31) << 63;
        if (x == 0) return sign;
        if (!isfinite(x)) return sign | (x != x ? 0x7ff8UL : 0x7ff0UL) << 48;
        int exponent;
        const ulong fraction = as_uint(frexp(x, &exponent)) & 0x7fffff;
        return sign | (ulong)(exponent + 1022) << 52 | fraction << 29;
    }
</%def>

<%def name="floor_divide()">
    static inline ${T} ${name}(${T} a, ${T} b) {
        % if dtype.kind == "f":
        if (b == 0) return a / b;
        const ${T} rest = fmod(a, b);
        const ${T} exact = (a - rest) / b - (${T})(rest != 0 && (rest < 0) != (b < 0));
        if (exact == 0) return copysign((${T})0, a / b);
        const ${T} whole = floor(exact);
        return exact - whole > 0.5f ? whole + 1 : whole;
        % elif dtype.kind == "i":
        if (b == 0 || b == -1) return b ? (${T})(0 - (u${T})a) : 0;
        return a / b - (a % b != 0 && (a < 0) != (b < 0));
        % else:
        return b ? a / b : 0;
        % endif
    }
</%def>

<%def name="remainder()">
    static inline ${T} ${name}(${T} a, ${T} b) {
        % if dtype.kind == "f":
        const ${T} rest = fmod(a, b);
        if (rest == 0) return copysign((${T})0, b);
        % else:
        const ${T} rest = ${dialect.helper("fmod", dtype)}(a, b);
        % endif
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
</%def>

<%def name="fmod()">
    static inline ${T} ${name}(${T} a, ${T} b) {
        return b == 0${" || b == -1" * (dtype.kind == "i")} ? 0 : a % b;
    }
</%def>

<%def name="power()">
    static inline ${T} ${name}(${T} base, ${T} exponent) {
        if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
        ulong result = 1;
        for (ulong square = base, rest = exponent; rest; rest >>= 1, square *= square) {
            if (rest & 1) result *= square;
        }
        return (${T})result;
    }
</%def>

<%def name="gcd()">
    static inline ${T} ${name}(${T} first, ${T} second) {
        ulong a = first < 0 ? 0 - (ulong)first : (ulong)first, b = second < 0 ? 0 - (ulong)second : (ulong)second;
        while (b) {
            const ulong rest = a % b;
            a = b;
            b = rest;
        }
        return (${T})a;
    }
</%def>

## Multiplies neighbouring halves of lanes, and adds each two products. The variant is the instruction.
<%def name="x86()">
    % if "avx2_asm" in dialect.target.features:
    static inline __attribute__((always_inline)) ${T} ${name}(${T} a, ${T} b) {
        ${T} sums;
        __asm__("${variant} %2,%1,%0" : "=v"(sums) : "v"(a), "v"(b));
        return sums;
    }
    % else:
    <%
        factor, total, count, avx2, avx512 = {
            "vpmaddwd": ("short", "int", width, "pmadd.wd", "pmaddw.d"),
            "vpmaddubsw": ("char", "short", 2 * width, "pmadd.ub.sw", "pmaddubs.w"),
        }[variant]
    %>
    typedef ${factor} ${name}_factors __attribute__((ext_vector_type(${2 * count})));
    typedef ${total} ${name}_sums __attribute__((ext_vector_type(${count})));
    ${name}_sums ${name}_call(${name}_factors, ${name}_factors) __asm("llvm.x86.${f"avx512.{avx512}.512" if width == 16 else f"avx2.{avx2}"}");
    #define ${name}(a, b) as_${T}(${name}_call(__builtin_astype(a, ${name}_factors), __builtin_astype(b, ${name}_factors)))
    % endif
</%def>

## As `dot4` of unsigned and signed bytes, where no sum of two products leaves 16 bits.
<%def name="small_dot4()">
    <% of_bytes, of_words = (dialect.helper("x86", dtype, width, x) for x in ("vpmaddubsw", "vpmaddwd")) %>
    static inline __attribute__((always_inline)) ${T} ${name}(${T} a, ${T} b, ${T} sum) {
        const ${T} pairs = ${of_bytes}(a, b), ones = (${T})(0x00010001);
        return as_${T}(as_u${T}(sum) + as_u${T}(${of_words}(pairs, ones)));
    }
</%def>

## Adds the products of the four bytes in each lane. The variant has "s" or "u" for each operand's bytes.
<%def name="dot4()">
    <% features = dialect.target.features %>
    % if "dp4a" in features:
    static inline int ${name}(int a, int b, int sum) {
        asm("dp4a.${variant[0]}32.${variant[1]}32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
        return sum;
    }
    % elif variant == "us" and width == 16 and "vnni_intrinsic" in features:
    typedef char bytes64 __attribute__((ext_vector_type(64)));
    int16 vpdpbusd(int16, bytes64, bytes64) __asm("llvm.x86.avx512.vpdpbusd.512");
    #define ${name}(a, b, sum) vpdpbusd(sum, __builtin_astype(a, bytes64), __builtin_astype(b, bytes64))
    % elif variant == "us" and width == 16 and "vnni_asm" in features:
    static inline int16 ${name}(int16 a, int16 b, int16 sum) {
        __asm__("vpdpbusd %2,%1,%0" : "+v"(sum) : "v"(a), "v"(b));
        return sum;
    }
    % elif variant in ("su", "ss") and width == 16 and features & {"vnni_asm", "vnni_intrinsic"}:
    <% unsigned_first = dialect.helper("dot4", dtype, width, "us") %>
    static inline int16 ${name}(int16 a, int16 b, int16 sum) {
        % if variant == "su":
        return ${unsigned_first}(b, a, sum);
        % else:
        const int16 offset = (int16)((int)0x80808080);
        return ${unsigned_first}(a ^ offset, b, sum) - ${unsigned_first}(offset, b, (int16)(0));
        % endif
    }
    % elif dialect.target.has_pair_sums and width >= 8:
    <% add_pairs, words = dialect.helper("x86", dtype, width, "vpmaddwd"), f"{name}_words" %>
    typedef short ${words} __attribute__((ext_vector_type(${2 * width})));
    static inline __attribute__((always_inline)) ${T} ${name}(${T} a, ${T} b, ${T} sum) {
        % for x, kind in zip("ab", variant):
        % if kind == "s":
        const ${words} ${x}_words = __builtin_astype(${x}, ${words});
        const ${T} ${x}0 = as_${T}(${x}_words << (short)8 >> (short)8), ${x}1 = as_${T}(${x}_words >> (short)8);
        % else:
        const ${T} ${x}0 = ${x} & 0x00ff00ff, ${x}1 = ${x} >> 8 & 0x00ff00ff;
        % endif
        % endfor
        return as_${T}(as_u${T}(sum) + as_u${T}(${add_pairs}(a0, b0)) + as_u${T}(${add_pairs}(a1, b1)));
    }
    % elif width == 16:
    <% half = dialect.helper("dot4", dtype, 8, variant) %>
    static inline int16 ${name}(int16 a, int16 b, int16 sum) {
        return (int16)(${half}(a.lo, b.lo, sum.lo), ${half}(a.hi, b.hi, sum.hi));
    }
    % elif width > 1:
    ## Pairs of 16-bit products, in the form that LLVM knows for one instruction.
    static inline __attribute__((always_inline)) ${T} ${name}(${T} a, ${T} b, ${T} sum) {
        % for x, kind in zip("ab", variant):
        <% S, U = f"short{2 * width}", f"ushort{2 * width}" %>
        % if kind == "s":
        const ${S} ${x}0 = as_${S}(as_${U}(${x}) << (ushort)8) >> (short)8, ${x}1 = as_${S}(${x}) >> (short)8;
        % else:
        const ${S} ${x}0 = as_${S}(${x}) & (short)255, ${x}1 = as_${S}(as_${U}(${x}) >> (ushort)8);
        % endif
        % endfor
        % for k in range(2):
        const int${2 * width} products${k} = convert_int${2 * width}(a${k}) * convert_int${2 * width}(b${k});
        const ${T} pairs${k} = products${k}.even + products${k}.odd;
        sum = as_${T}(as_u${T}(sum) + as_u${T}(pairs${k}));
        % endfor
        return sum;
    }
    % else:
    <%
        def byte(x, kind, k):
            return f"(as_{T}(as_u{T}({x}) << {24 - 8 * k}) >> 24)" if kind == "s" else f"({x} >> {8 * k} & 255)"
    %>
    static inline ${T} ${name}(${T} a, ${T} b, ${T} sum) {
        % for k in range(4):
        const ${T} product${k} = ${byte("a", variant[0], k)} * ${byte("b", variant[1], k)};
        % endfor
        return as_${T}(as_u${T}(sum) + as_u${T}(product0 + product1 + product2 + product3));
    }
    % endif
</%def>

## These merge `x` into what `p` points to, by the combiner `variant`, while other work-items do the same.
<%def name="atomically()">
    static inline void ${name}(__global ${T}* p, ${T} x) {
        % if dtype.kind == "f":
        asm volatile("red.global.add.f${dtype.itemsize * 8} [%0], %1;" :: "l"(p), "${T[0]}"(x) : "memory");
        % elif dtype.itemsize == 8:
        asm volatile("red.global.add.u64 [%0], %1;" :: "l"(p), "l"(x) : "memory");
        % else:
        atomic_${variant.removeprefix("bitwise_")[:3]}(p, x);
        % endif
    }
</%def>

<%def name="by_swaps()">
    <%
        Bits, swap = ("ulong", "atom_cmpxchg") if dtype.itemsize == 8 else ("uint", "atomic_cmpxchg")
        if variant in ("maximum", "minimum"):
            merged = f"held {'>' if variant == 'maximum' else '<'}= x || held != held ? held : x"
        else:
            sign = "+" if variant == "add" else "*"
            merged = f"held {sign} x" if dtype.kind == "f" else f"old {sign} as_{Bits}(x)"
    %>
    % if dtype.itemsize == 8:
    #pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
    % endif
    static inline void ${name}(__global ${T}* p, ${T} x) {
        volatile __global ${Bits}* bits = (volatile __global ${Bits}*)p;
        // A plain load would race with the others' swaps.
        ${Bits} old, wanted, seen = ${swap}(bits, (${Bits})0, (${Bits})0);
        do {
            const ${T} held = as_${T}(old = seen);
            wanted = as_${Bits}(${merged});
        } while (wanted != old && (seen = ${swap}(bits, old, wanted)) != old);
    }
</%def>

## OpenCL promises only 32-bit atomics. The carries add up rightly in any order.
<%def name="in_halves()">
    static inline void ${name}(__global ${T}* p, ${T} x) {
        __global uint* halves = (__global uint*)p;
        const uint low = (uint)x;
        uint high = (uint)((ulong)x >> 32);
        % if variant == "add":
        high += atomic_add(halves, low) > ~low;
        if (high) atomic_add(halves + 1, high);
        % else:
        atomic_${variant.removeprefix("bitwise_")}(halves, low);
        atomic_${variant.removeprefix("bitwise_")}(halves + 1, high);
        % endif
    }
</%def>

## The value of the work-item whose number differs by the bits of `distance`, in NVIDIA's warps.
<%def name="exchange()">
    static inline ${T} ${name}(${T} x, int distance) {
        % if dtype.itemsize == 8:
        <% word = dialect.helper("exchange", INT) %>
        return as_${T}((int2)(${word}(as_int2(x).x, distance), ${word}(as_int2(x).y, distance)));
        % else:
        int word = ${"as_int(x)" if dtype.kind == "f" else "x"};
        asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(word) : "r"(distance));
        return ${"as_float(word)" if dtype.kind == "f" else "word"};
        % endif
    }
</%def>
