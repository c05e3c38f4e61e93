// The work around the two networks. src/kernels.rs declares the same arguments.
//
// It is plain C, so that the tests can run it on the host (host.c). Each thread writes its own values, and reads none
// that another writes.

#ifdef __CUDACC__
#define HELPER static __device__
#define KERNEL(name, Arguments)                                              \
    HELPER void name##_thread(Arguments a, size_t index);                    \
    extern "C" __global__ void name(unsigned threads, Arguments a) {         \
        unsigned index = blockIdx.x * blockDim.x + threadIdx.x;              \
        if (index < threads) name##_thread(a, index);                        \
    }                                                                        \
    HELPER void name##_thread(Arguments a, size_t index)
#endif

// A frame with packed rows. It is read from memory, so a captured graph takes frames of any size and format.
typedef struct {
    const unsigned char* data;
    // For x, then y: where the crop starts, its pixels for each one of the view, and the frame's size.
    double start[2], scale[2];
    int size[2];
    int pixel_bytes, rgb_offsets[3];
} Image;

// Along one axis, the frame's pixels under the triangle filter of one pixel of the view.
typedef struct {
    int first, count;
    float offset, slope, total;
} Taps;

HELPER float height_at(Taps taps, int tap) { return fmaxf(0.0f, 1.0f - fabsf(taps.offset + tap) * taps.slope); }

HELPER Taps taps_for(const Image* image, int axis, int place, int view_size) {
    int reflected = place < view_size ? place : 2 * (view_size - 1) - place;
    double centre = image->start[axis] + (reflected + 0.5) * image->scale[axis];
    double radius = fmax(image->scale[axis], 1.0);
    Taps taps;
    taps.first = (int)fmax(floor(centre - radius), 0.0);
    taps.count = (int)fmin(ceil(centre + radius), (double)image->size[axis]) - taps.first;
    taps.offset = (float)(taps.first + 0.5 - centre);
    taps.slope = 1.0f / (float)radius;
    taps.total = 0.0f;
    for (int tap = 0; tap < taps.count; ++tap) taps.total += height_at(taps, tap);
    return taps;
}

typedef struct {
    const Image* image;
    float* pixels;
    size_t width, height, padded_width;
} Convert;

// One thread for each padded pixel. Like the CPU, it filters down the columns, rounds, and filters along the row.
KERNEL(convert, Convert) {
    Image image = *a.image;
    Taps across = taps_for(&image, 0, (int)(index % a.padded_width), (int)a.width);
    Taps down = taps_for(&image, 1, (int)(index / a.padded_width), (int)a.height);
    float sum[3] = {0.0f, 0.0f, 0.0f};
    for (int x = 0; x < across.count; ++x) {
        float column[3] = {0.0f, 0.0f, 0.0f};
        for (int y = 0; y < down.count; ++y) {
            size_t place = (size_t)(down.first + y) * image.size[0] + across.first + x;
            const unsigned char* pixel = image.data + place * image.pixel_bytes;
            for (int c = 0; c < 3; ++c) column[c] += height_at(down, y) * pixel[image.rgb_offsets[c]];
        }
        for (int c = 0; c < 3; ++c) sum[c] += height_at(across, x) * floorf(column[c] / down.total + 0.5f);
    }
    for (int c = 0; c < 3; ++c) a.pixels[3 * index + c] = floorf(sum[c] / across.total + 0.5f) / 127.5f - 1.0f;
}

typedef struct {
    float* cache;
    const float* table;
    // For each row of text, its row in the table, or -1 for padding.
    const int* rows;
    size_t text_rows, width, cache_plane, table_plane;
} LoadPrompt;

// One thread for each value of the text, in every plane.
KERNEL(load_prompt, LoadPrompt) {
    // Division is slow on a GPU, and far slower in 64 bits.
    unsigned plane_values = (unsigned)(a.text_rows * a.width), width = (unsigned)a.width;
    unsigned plane = (unsigned)index / plane_values, place = (unsigned)index % plane_values;
    int row = a.rows[place / width];
    float value = row < 0 ? 0.0f : a.table[plane * a.table_plane + row * a.width + place % width];
    a.cache[plane * a.cache_plane + place] = value;
}

typedef struct {
    unsigned* to;
    const unsigned* from;
    size_t width, to_stride, from_stride;
} CopyRows;

// One thread for each word.
KERNEL(copy_rows, CopyRows) {
    unsigned row = (unsigned)index / (unsigned)a.width, column = (unsigned)index % (unsigned)a.width;
    a.to[row * a.to_stride + column] = a.from[row * a.from_stride + column];
}

typedef struct {
    float corrected, last, older;
} Memory;

typedef struct {
    float* tokens;
    Memory* memory;
    const float* initial;
} Start;

// One thread for each value of the tokens.
KERNEL(start, Start) {
    Memory nothing = {0.0f, 0.0f, 0.0f};
    a.tokens[index] = a.initial[index];
    a.memory[index] = nothing;
}

typedef struct {
    float* tokens;
    Memory* memory;
    const float* velocity;
    const unsigned char* generated;
    float sigma, c[5], p[3], unused;
} Advance;

// One thread for each value of the wanted rows: one step of the sampler.
KERNEL(advance, Advance) {
    if (!a.generated[index]) return;
    Memory before = a.memory[index];
    float sample = a.tokens[index];
    float estimate = sample - a.sigma * a.velocity[index];
    float corrected = a.c[0] * sample + a.c[1] * before.corrected + a.c[2] * estimate + a.c[3] * before.last
        + a.c[4] * before.older;
    Memory after = {corrected, estimate, before.last};
    a.memory[index] = after;
    a.tokens[index] = a.p[0] * corrected + a.p[1] * estimate + a.p[2] * before.last;
}
