// What the kernels need of a GPU. host.h has the same for the tests.

#define HELPER static __device__ __forceinline__
#define ALIGNED(bytes) __align__(bytes)
#define KERNEL(name, Arguments)                                              \
    HELPER void name##_thread(Arguments a, size_t index);                    \
    extern "C" __global__ void name(unsigned threads, Arguments a) {         \
        unsigned index = blockIdx.x * blockDim.x + threadIdx.x;              \
        if (index < threads) name##_thread(a, index);                        \
    }                                                                        \
    HELPER void name##_thread(Arguments a, size_t index)

// A team is a power of two of neighbouring threads, up to a warp, or else a whole block. This many of them work.
#define LANES(team) (team)

HELPER float from_bits(unsigned bits) { return __uint_as_float(bits); }
HELPER unsigned to_bits(float value) { return __float_as_uint(value); }
HELPER float quick_exp(float value) { return __expf(value); }
HELPER float quick_divide(float above, float below) { return __fdividef(above, below); }

HELPER float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

// Two values, rounded to 16 bits each.
HELPER unsigned to_halves(float low, float high) {
    unsigned bits;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}

HELPER unsigned to_brains(float low, float high) {
    unsigned bits;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}

// The value of the teammate whose lane differs by `apart`.
HELPER float exchange(int team, int apart, float value) {
    unsigned mask = team >= 32 ? ~0u : ((1u << (team & 31)) - 1) << (threadIdx.x & 31 & ~(team - 1));
    return __shfl_xor_sync(mask, value, apart);
}

// A kernel may call it once with a whole block.
HELPER float team_sum(int team, float value) {
    for (int apart = 1; apart < team && apart < 32; apart *= 2) value += exchange(team, apart, value);
    if (team <= 32) return value;
    __shared__ float warps[32];
    warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = 0.0f;
    for (int warp = 0; warp < team / 32; ++warp) value += warps[warp];
    return value;
}

HELPER float warp_max(float value) {
    for (int apart = 1; apart < 32; apart *= 2) value = fmaxf(value, exchange(32, apart, value));
    return value;
}

// Ends a Hadamard transform of `block` columns, of which each thread has transformed `n` from `column` on. It calls
// `FINISH(column, x)` with the results.
#define ACROSS_THREADS(n, block, column, x, FINISH)                          \
    for (int apart = 1; apart * n < block; apart *= 2) {                     \
        for (int i = 0; i < n; ++i) {                                        \
            float other = exchange(block / n, apart, x.v[i]);                \
            x.v[i] = column & apart * n ? other - x.v[i] : x.v[i] + other;   \
        }                                                                    \
    }                                                                        \
    FINISH(column, x)
