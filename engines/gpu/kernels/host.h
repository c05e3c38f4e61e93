// device.h for the tests. A kernel is a loop, from its last thread to its first, since a GPU promises no order. One
// thread does the work of its whole team.

#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#define HELPER static inline
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define KERNEL(name, Arguments)                                              \
    HELPER void name##_thread(Arguments a, size_t index);                    \
    void host_##name(unsigned threads, const void* arguments, size_t bytes) { \
        Arguments a;                                                         \
        assert(bytes == sizeof a);                                           \
        memcpy(&a, arguments, sizeof a);                                     \
        while (threads > 0) name##_thread(a, --threads);                     \
    }                                                                        \
    HELPER void name##_thread(Arguments a, size_t index)

#define LANES(team) 1

HELPER float from_bits(unsigned bits) { return (union { unsigned bits; float value; }){.bits = bits}.value; }
HELPER unsigned to_bits(float value) { return (union { unsigned bits; float value; }){.value = value}.bits; }
HELPER float quick_exp(float value) { return expf(value); }
HELPER float quick_divide(float above, float below) { return above / below; }

// C has no portable 16-bit floats, so the test supplies them.
float (*from_half)(unsigned short bits);
unsigned (*to_halves)(float low, float high);
unsigned (*to_brains)(float low, float high);

#define team_sum(team, value) (value)
#define warp_max(value) (value)

#define ACROSS_THREADS(n, block, column, x, FINISH)                          \
    static _Thread_local Vec held[256];                                      \
    held[column % block / n] = x;                                            \
    for (int mine = 0; (column + n) % block == 0 && mine < block / n; ++mine) { \
        x = splat(0.0f);                                                     \
        for (int other = 0; other < block / n; ++other) {                    \
            x = add(x, mul(held[other], splat(__builtin_parity(mine & other) ? -1.0f : 1.0f))); \
        }                                                                    \
        FINISH(column + n - block + mine * n, x);                            \
    }
