// The kernels as loops, for the tests. The threads run last to first, since a GPU promises no order.

#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#define HELPER static
#define KERNEL(name, Arguments)                                              \
    HELPER void name##_thread(Arguments a, size_t index);                    \
    void host_##name(unsigned threads, const void* arguments, size_t bytes) { \
        Arguments a;                                                         \
        assert(bytes == sizeof a);                                           \
        memcpy(&a, arguments, sizeof a);                                     \
        while (threads > 0) name##_thread(a, --threads);                     \
    }                                                                        \
    HELPER void name##_thread(Arguments a, size_t index)

#include "kernels.cu"
