// NVIDIA's instructions in OpenCL C, from their description in the PTX manual.
// A warp trades values through `lanes`, so the whole work-group must reach each instruction.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define PTX_ITEM ((int)get_local_id(0))
#define PTX_WARP (PTX_ITEM & ~31)
#define PTX_GROUP (PTX_ITEM % 32 / 4)
#define PTX_PLACE (PTX_ITEM % 4)
#define PTX_MOST_COPIES 1024

enum { ptx_tf32, ptx_f16, ptx_s8, ptx_u8, ptx_f64 };

static inline void ptx_publish(__local uint8* lanes, uint8 own) {
    barrier(CLK_LOCAL_MEM_FENCE);
    lanes[PTX_ITEM] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
}

static inline uint ptx_register(__local uint8* lanes, int lane, int number) {
    return ((__local uint*)(lanes + PTX_WARP + lane))[number];
}

static inline float ptx_from_half(ushort bits) { return vload_half(0, (const half*)&bits); }

static inline ushort ptx_to_half(double x) {
    ushort bits;
    vstore_half_rte(x, 0, (half*)&bits);
    return bits;
}

static inline double ptx_element(uint word, int type, int k) {
    if (type == ptx_tf32) return as_float(word & 0xffffe000u);
    if (type == ptx_f16) return ptx_from_half(word >> 16 * k);
    return type == ptx_s8 ? (char)(word >> 8 * k) : (uchar)(word >> 8 * k);
}

static inline double ptx_dot(uint a, int a_type, uint b, int b_type) {
    double sum = 0;
    for (int k = 0; k < (a_type == ptx_tf32 ? 1 : a_type == ptx_f16 ? 2 : 4); k++)
        sum += ptx_element(a, a_type, k) * ptx_element(b, b_type, k);
    return sum;
}

// One of the eight words in a row of the left factor, which is in the registers 0 to 3.
static inline uint ptx_left(__local uint8* lanes, int is_lower, int word) {
    return ptx_register(lanes, PTX_GROUP * 4 + word % 4, is_lower + word / 4 * 2);
}

__attribute__((noinline)) double ptx_mma(__local uint8* lanes, int sum, int a_type, int b_type) {
    const int column = 2 * PTX_PLACE + sum % 2;
    double total = 0;
    for (int k = 0; k < 4 && a_type == ptx_f64; k++) {
        const double4 a = as_double4(lanes[PTX_WARP + PTX_GROUP * 4 + k]), b = as_double4(lanes[PTX_WARP + column * 4 + k]);
        total += (sum / 2 ? a.y : a.x) * b.z;
    }
    for (int word = 0; word < 8 && a_type != ptx_f64; word++)
        total += ptx_dot(ptx_left(lanes, sum / 2, word), a_type, ptx_register(lanes, column * 4 + word % 4, 4 + word / 4), b_type);
    return total;
}

// The right factor is in local memory, in lines of 128 bytes whose pieces are swizzled.
__attribute__((noinline)) double ptx_wgmma(__local uint8* lanes, __local uint* words, ulong descriptor, int sum, int a_type, int b_type) {
    const int column = sum / 4 * 8 + 2 * PTX_PLACE + sum % 2;
    const int line = (descriptor & 0x3fff) * 16 + column / 8 * (descriptor >> 32 & 0x3fff) * 16 + column % 8 * 128;
    double total = 0;
    for (int word = 0; word < 8; word++) {
        const int byte = line + 4 * word;
        total += ptx_dot(ptx_left(lanes, sum / 2 % 2, word), a_type, words[(byte ^ (byte >> 7 & 7) << 4) / 4], b_type);
    }
    return total;
}

__attribute__((noinline)) uint ptx_ldmatrix(__local uint8* lanes, __local uint* words, int matrix, int transposes) {
    if (!transposes) return words[ptx_register(lanes, 8 * matrix + PTX_GROUP, 0) / 4 + PTX_PLACE];
    ushort pair[2];
    for (int k = 0; k < 2; k++)
        pair[k] = ((__local ushort*)words)[ptx_register(lanes, 8 * matrix + 2 * PTX_PLACE + k, 0) / 2 + PTX_GROUP];
    return pair[0] | (uint)pair[1] << 16;
}

// A copy spoils its destination at once, and arrives only when it is waited for.
typedef struct { __global const uchar* source; int byte, size, filled, group; } ptx_copy;
typedef struct { ptx_copy ring[PTX_MOST_COPIES]; int first, end, group; } ptx_copies;

__attribute__((noinline)) void ptx_start(ptx_copies* copies, __local uint* words, ptx_copy copy) {
    for (int k = 0; k < copy.size; k++) ((__local uchar*)words)[copy.byte + k] = 0xff;
    copy.group = copies->group;
    const int is_aligned = copy.byte % copy.size == 0 && (ulong)copy.source % copy.size == 0;
    if (is_aligned) copies->ring[copies->end++ % PTX_MOST_COPIES] = copy;
}

__attribute__((noinline)) void ptx_wait(ptx_copies* copies, __local uint* words, int pending) {
    for (; copies->first < copies->end; copies->first++) {
        const ptx_copy copy = copies->ring[copies->first % PTX_MOST_COPIES];
        if (copy.group >= copies->group - pending) return;
        for (int k = 0; k < copy.size; k++) ((__local uchar*)words)[copy.byte + k] = k < copy.filled ? copy.source[k] : 0;
    }
}
