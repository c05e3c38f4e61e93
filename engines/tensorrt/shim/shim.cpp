// TensorRT's C++ classes as a few C functions. src/nvidia/ffi.rs declares the same types and functions.
//
// Nothing here links against TensorRT: its classes are all reached through virtual calls, from three factory functions
// that the caller finds at run time. A function that fails logs why, and returns null or false.

#if !__has_include(<NvInfer.h>) || !__has_include(<NvOnnxParser.h>)
#error "No TensorRT headers: install libnvinfer-headers-dev and libnvonnxparsers-dev, or set TENSORRT_INCLUDE_DIR"
#endif

#include <NvInfer.h>
#include <NvOnnxParser.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>

#ifdef TRT_MAJOR_RTX
constexpr bool IS_RTX = true;
// It times nothing, so its timing cache is deprecated.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#else
constexpr bool IS_RTX = false;
static_assert(NV_TENSORRT_VERSION >= 100300, "TensorRT 10.3 or later is needed");
#endif

using namespace nvinfer1;

struct Headers {
    int32_t version;
    bool is_rtx;
};

struct Port {
    char const* name;
    void* address;
    // The least, usual and greatest. A bound port has one size, three times.
    int64_t rows[3];
    int64_t width;
};

struct Ports {
    Port const* first;
    size_t count;

    Port const* begin() const { return first; }
    Port const* end() const { return first + count; }
};

struct Job {
    void* (*create_builder)(void* logger, int32_t version);
    void* (*create_parser)(void* network, void* logger, int version);
    char const* onnx_path;
    Ports const* profiles;
    size_t profile_count;
    void const* timings;
    size_t timings_bytes;
    bool has_gpu;
    void* user;
    void (*phase_started)(void* user, char const* phase, int32_t steps);
    void (*step_done)(void* user, char const* phase, int32_t step);
    void (*phase_ended)(void* user, char const* phase);
    void (*keep)(void* user, void const* engine, size_t engine_bytes, void const* timings, size_t timings_bytes);
};

// The engine is destroyed before its runtime.
struct Loaded {
    std::unique_ptr<IRuntime> runtime;
    std::unique_ptr<ICudaEngine> engine;
};

namespace {

struct Logger final : ILogger {
    void (*sink)(int32_t severity, char const* message) = nullptr;

    void log(Severity severity, AsciiChar const* message) noexcept override {
        sink(static_cast<int32_t>(severity), message);
    }
};

// TensorRT may log while the process exits, so the logger is never destroyed.
Logger& logger = *new Logger;

struct Monitor final : IProgressMonitor {
    explicit Monitor(Job const& job) : job(job) {}

    void phaseStart(char const* phase, char const*, int32_t steps) noexcept override {
        job.phase_started(job.user, phase, steps);
    }

    bool stepComplete(char const* phase, int32_t step) noexcept override {
        job.step_done(job.user, phase, step);
        return true;
    }

    void phaseFinish(char const* phase) noexcept override { job.phase_ended(job.user, phase); }

    Job const& job;
};

bool check(bool holds, char const* otherwise, char const* subject = "") {
    if (!holds) {
        logger.log(ILogger::Severity::kERROR, (std::string(otherwise) + subject).c_str());
    }
    return holds;
}

bool is_word(DataType type) { return type == DataType::kFLOAT || type == DataType::kINT32; }

bool is_matrix(Dims const& dims, int64_t rows, int64_t width) {
    return dims.nbDims == 2 && dims.d[0] == rows && dims.d[1] == width;
}

// The port for one of the network's inputs or outputs, if they agree.
Port const* port_of(ITensor const& tensor, Ports ports) {
    auto const named = [&](Port const& port) { return std::strcmp(port.name, tensor.getName()) == 0; };
    Port const* port = std::find_if(ports.begin(), ports.end(), named);
    Dims const dims = tensor.getDimensions();
    bool const agrees = port != ports.end() && is_word(tensor.getType()) && !tensor.isShapeTensor()
        && (is_matrix(dims, -1, port->width) || is_matrix(dims, port->rows[0], port->width));
    return check(agrees, "the graph has an unexpected input or output: ", tensor.getName()) ? port : nullptr;
}

bool add_profile(IBuilder& builder, IBuilderConfig& config, INetworkDefinition const& network, Ports ports) {
    // The builder owns it.
    IOptimizationProfile* profile = builder.createOptimizationProfile();
    bool sound = check(profile, "cannot create a profile")
        && check(size_t(network.getNbInputs() + network.getNbOutputs()) == ports.count, "the graph lacks a port");
    for (int32_t index = 0; sound && index < network.getNbInputs(); ++index) {
        Port const* port = port_of(*network.getInput(index), ports);
        sound = port && profile->setDimensions(port->name, OptProfileSelector::kMIN, Dims2(port->rows[0], port->width))
            && profile->setDimensions(port->name, OptProfileSelector::kOPT, Dims2(port->rows[1], port->width))
            && profile->setDimensions(port->name, OptProfileSelector::kMAX, Dims2(port->rows[2], port->width));
    }
    for (int32_t index = 0; sound && index < network.getNbOutputs(); ++index) {
        sound = port_of(*network.getOutput(index), ports);
    }
    return sound && check(config.addOptimizationProfile(profile) >= 0, "a profile was refused");
}

// The timings given, or none if they are damaged or from another device.
std::unique_ptr<ITimingCache> attach_timings(IBuilderConfig& config, Job const& job) {
    for (size_t bytes : {job.timings_bytes, size_t{0}}) {
        std::unique_ptr<ITimingCache> cache(config.createTimingCache(bytes ? job.timings : nullptr, bytes));
        if (cache && config.setTimingCache(*cache, false)) {
            return cache;
        }
        if (bytes) {
            logger.log(ILogger::Severity::kWARNING, "the timing cache does not suit this device, and is ignored");
        }
    }
    return nullptr;
}

} // namespace

extern "C" {

// Call this first.
Headers physwam_trt_start(void (*sink)(int32_t severity, char const* message)) noexcept {
    logger.sink = sink;
    return {NV_TENSORRT_VERSION, IS_RTX};
}

bool physwam_trt_compile(Job const* job) noexcept {
    ILogger* const log = &logger;
    Monitor monitor(*job);
    std::unique_ptr<IBuilder> builder(static_cast<IBuilder*>(job->create_builder(log, NV_TENSORRT_VERSION)));
    if (!check(bool(builder), "cannot create a builder")) {
        return false;
    }
#if NV_TENSORRT_MAJOR == 10
    uint32_t const flags = 1U << static_cast<uint32_t>(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
#else
    uint32_t const flags = 0; // Every network is strongly typed.
#endif
    std::unique_ptr<INetworkDefinition> network(builder->createNetworkV2(flags));
    std::unique_ptr<ITimingCache> timings;
    std::unique_ptr<IBuilderConfig> config(builder->createBuilderConfig());
    if (!check(network && config, "cannot create a network")) {
        return false;
    }

    // The parser holds the weights, so it outlives the build.
    std::unique_ptr<nvonnxparser::IParser> parser(
        static_cast<nvonnxparser::IParser*>(job->create_parser(network.get(), log, NV_ONNX_PARSER_VERSION)));
    int const verbosity = static_cast<int>(ILogger::Severity::kWARNING);
    if (!check(parser && parser->parseFromFile(job->onnx_path, verbosity), "cannot parse ", job->onnx_path)) {
        return false;
    }
    for (size_t index = 0; index < job->profile_count; ++index) {
        if (!add_profile(*builder, *config, *network, job->profiles[index])) {
            return false;
        }
    }

    // TF32 would round f32 products to 10 bits. One stream keeps the scratch memory small and the graph a line.
    config->clearFlag(BuilderFlag::kTF32);
    config->setMaxAuxStreams(0);
    config->setProgressMonitor(&monitor);
#ifdef TRT_MAJOR_RTX
    // It does not list Orin's 8.7.
    if (!job->has_gpu
        && !(config->setNbComputeCapabilities(1) && config->setComputeCapability(ComputeCapability::kSM86, 0))) {
        return false;
    }
#endif
    timings = attach_timings(*config, *job);

    std::unique_ptr<IHostMemory> engine(builder->buildSerializedNetwork(*network, *config));
    if (!check(bool(engine), "the build failed")) {
        return false;
    }
    std::unique_ptr<IHostMemory> kept(timings ? timings->serialize() : nullptr);
    job->keep(job->user, engine->data(), engine->size(), kept ? kept->data() : "", kept ? kept->size() : 0);
    return true;
}

Loaded* physwam_trt_load(
    void* (*create_runtime)(void* logger, int32_t version), void const* data, size_t bytes) noexcept {
    auto loaded = std::make_unique<Loaded>();
    loaded->runtime.reset(static_cast<IRuntime*>(create_runtime(static_cast<ILogger*>(&logger), NV_TENSORRT_VERSION)));
    if (!check(bool(loaded->runtime), "cannot create a runtime")) {
        return nullptr;
    }
    loaded->engine.reset(loaded->runtime->deserializeCudaEngine(data, bytes));
    return check(bool(loaded->engine), "cannot load the engine") ? loaded.release() : nullptr;
}

// Enough for every profile.
int64_t physwam_trt_scratch_bytes(Loaded const* loaded) noexcept { return loaded->engine->getDeviceMemorySizeV2(); }

// After all of its contexts.
void physwam_trt_unload(Loaded* loaded) noexcept { delete loaded; }

// A context with every shape and address set. They never change, so any number of CUDA graphs can capture it.
IExecutionContext* physwam_trt_bind(
    Loaded* loaded, int32_t profile, Ports ports, void* scratch, int64_t scratch_bytes, cudaStream_t stream) noexcept {
    ICudaEngine& engine = *loaded->engine;
    std::unique_ptr<IExecutionContext> context(
        engine.createExecutionContext(ExecutionContextAllocationStrategy::kUSER_MANAGED));
    bool sound = check(bool(context), "cannot create an execution context")
        && check(size_t(engine.getNbIOTensors()) == ports.count, "the engine has other inputs or outputs")
        && check(context->setOptimizationProfileAsync(profile, stream), "the engine lacks a profile");
    for (Port const& port : ports) {
        if (sound && engine.getTensorIOMode(port.name) == TensorIOMode::kINPUT) {
            Dims2 const shape(port.rows[0], port.width);
            sound = check(context->setInputShape(port.name, shape), "cannot size ", port.name);
        }
    }
    // The outputs' shapes are known once all inputs have theirs. A wrong one would be written past its buffer.
    for (Port const& port : ports) {
        sound = sound
            && check(is_matrix(context->getTensorShape(port.name), port.rows[0], port.width)
                    && is_word(engine.getTensorDataType(port.name))
                    && engine.getTensorFormat(port.name, profile) == TensorFormat::kLINEAR
                    && engine.getTensorLocation(port.name) == TensorLocation::kDEVICE,
                "the engine has another layout for ", port.name)
            && check(context->setTensorAddress(port.name, port.address), "cannot bind ", port.name);
    }
    if (!sound) {
        return nullptr;
    }
    context->setDeviceMemoryV2(scratch, scratch_bytes);
    return context.release();
}

bool physwam_trt_enqueue(IExecutionContext* context, cudaStream_t stream) noexcept {
    return check(context->enqueueV3(stream), "cannot enqueue the engine");
}

void physwam_trt_unbind(IExecutionContext* context) noexcept { delete context; }

} // extern "C"
