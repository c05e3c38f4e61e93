// The kernels around the networks, for the tests.

#include "host.h"
#include "kernels.cu"
