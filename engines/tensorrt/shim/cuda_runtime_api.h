// TensorRT's headers include this one for two handle types. With them declared here, no CUDA toolkit is needed.
#pragma once

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
