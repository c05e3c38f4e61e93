// The pieces that src/fused/source.rs joins into kernels. It is plain C, so that the tests can run it on the host.
//
// A thread works on `n` neighbouring columns of a row, 8 or 1. Every `int` parameter is a constant where it is called.

enum { F32, F16, Bf16, I8, I32 };

typedef struct {
    float v[8];
} Vec;

typedef struct ALIGNED(16) {
    unsigned w[4];
} Quad;

typedef struct ALIGNED(8) {
    unsigned w[2];
} Pair;

#define EACH(value)                                  \
    Vec out;                                         \
    for (int i = 0; i < 8; ++i) out.v[i] = (value);  \
    return out

HELPER Vec splat(float value) { EACH(value); }
HELPER Vec add(Vec x, Vec y) { EACH(x.v[i] + y.v[i]); }
HELPER Vec mul(Vec x, Vec y) { EACH(x.v[i] * y.v[i]); }
HELPER Vec silu(Vec x) { EACH(quick_divide(x.v[i], 1.0f + quick_exp(-x.v[i]))); }
// Written so that NaN stays NaN, which `fmaxf` would hide.
HELPER Vec relu2(Vec x) { EACH(x.v[i] < 0.0f ? 0.0f : x.v[i] * x.v[i]); }

HELPER float sum(int n, Vec x) {
    float total = 0.0f;
    for (int i = 0; i < n; ++i) total += x.v[i];
    return total;
}

HELPER float squares(int n, Vec x) { return sum(n, mul(x, x)); }

HELPER float widen(int kind, unsigned bits) {
    if (kind == F16) return from_half((unsigned short)bits);
    return kind == I32 ? (float)(int)bits : from_bits(kind == Bf16 ? bits << 16 : bits);
}

HELPER Vec load(int n, int kind, const char* start, size_t at) {
    if (kind == F16 || kind == Bf16) {
        if (n == 1) return splat(widen(kind, ((const unsigned short*)start)[at]));
        Quad words = *(const Quad*)(start + 2 * at);
        EACH(widen(kind, words.w[i / 2] >> i % 2 * 16));
    }
    if (n == 1) return splat(widen(kind, ((const unsigned*)start)[at]));
    Quad low = *(const Quad*)(start + 4 * at), high = *(const Quad*)(start + 4 * at + 16);
    EACH(widen(kind, i < 4 ? low.w[i % 4] : high.w[i % 4]));
}

HELPER void store(int n, int kind, char* start, size_t at, Vec x) {
    if (kind == F32) {
        if (n == 1) ((float*)start)[at] = x.v[0];
        for (int part = 0; part < n / 4; ++part) {
            Quad words;
            for (int i = 0; i < 4; ++i) words.w[i] = to_bits(x.v[4 * part + i]);
            ((Quad*)(start + 4 * at))[part] = words;
        }
        return;
    }
    Quad words;
    for (int i = 0; i < 4; ++i) {
        words.w[i] = kind == F16 ? to_halves(x.v[2 * i], x.v[2 * i + 1]) : to_brains(x.v[2 * i], x.v[2 * i + 1]);
    }
    if (n == 1) ((unsigned short*)start)[at] = (unsigned short)words.w[0];
    if (n == 8) *(Quad*)(start + 2 * at) = words;
}

// Where a column lies when the heads are ordered by their place in their group, and then by the group.
HELPER unsigned regroup(int head, int group, int groups, unsigned column) {
    return (column / head % group * groups + column / head / group) * head + column % head;
}

HELPER unsigned partner(int half, unsigned column) { return column / half % 2 ? column - half : column + half; }

HELPER Vec turn(int half, unsigned column, Vec x, Vec other, Vec cos, Vec sin) {
    return add(mul(x, cos), mul(mul(other, sin), splat(column / half % 2 ? 1.0f : -1.0f)));
}

// A row holds the pixels of one square window, and then zeros.
HELPER Vec window(int n, int kind, const char* image, size_t stride, int channels, int side, int step, int padding,
                  int height, int width, int pitch, int across, unsigned row, unsigned column) {
    unsigned tap = column / channels;
    unsigned y = row / across * step + tap / side - padding, x = row % across * step + tap % side - padding;
    if (tap >= side * side || y >= height || x >= width) return splat(0.0f);
    return load(n, kind, image, (y * pitch + x) * stride + column % channels);
}

// A byte cannot hold NaN, so `fault` is set to that, and every later int8 product adds it to its results.
HELPER void store_bytes(int n, char* start, size_t at, Vec x, float factor, char* fault) {
    Pair words = {{0, 0}};
    for (int i = 0; i < n; ++i) {
        // The sum's last place is 1, so adding rounds, and its low byte is the result.
        unsigned bits = to_bits(fminf(fmaxf(x.v[i] * factor, -128.0f), 127.0f) + 12582912.0f);
        words.w[i / 4] |= (bits & 255) << i % 4 * 8;
    }
    float poison = sum(n, mul(x, splat(0.0f)));
    if (poison != 0.0f) *(float*)fault = poison;
    if (n == 1) start[at] = (char)words.w[0];
    if (n == 8) *(Pair*)(start + at) = words;
}

// Mixes each `block` of columns by a Hadamard matrix, and rounds them to multiples of `scale`.
HELPER void quantise(int n, int block, char* row, unsigned column, Vec x, float scale, char* fault) {
    for (int apart = 1; apart < n; apart *= 2) {
        Vec y = x;
        for (int i = 0; i < n; ++i) x.v[i] = i & apart ? y.v[i ^ apart] - y.v[i] : y.v[i] + y.v[i ^ apart];
    }
#define ROUND(at, values) store_bytes(n, row, at, values, 1.0f / (sqrtf((float)block) * scale), fault)
    ACROSS_THREADS(n, block, column, x, ROUND);
}

// Eight scores. Those that are in none of the runs are minus infinity.
HELPER Vec seen_scores(int kind, const char* row, int runs, const int* edges, unsigned column) {
    unsigned seen = 0;
    for (int run = 0; run < runs; ++run) {
        int from = edges[2 * run] - (int)column, to = edges[2 * run + 1] - (int)column;
        seen |= (to >= 8 ? 255 : to > 0 ? (1u << to) - 1 : 0) & (from >= 8 ? 0 : from > 0 ? ~0u << from : ~0u);
    }
    Vec x = load(8, kind, row, column);
    EACH(seen >> i & 1 ? x.v[i] : from_bits(0xFF800000));
}

HELPER Vec exponentials(Vec x, float highest) { EACH(quick_exp(x.v[i] - highest)); }

// One warp turns a row of scores into weights, in place.
HELPER void softmax(int kind, char* row, unsigned width, int runs, const int* edges, unsigned lane) {
    float highest = from_bits(0xFF800000), total = 0.0f;
    for (unsigned column = 8 * lane; column < width; column += 8 * LANES(32)) {
        Vec x = seen_scores(kind, row, runs, edges, column);
        for (int i = 0; i < 8; ++i) highest = fmaxf(highest, x.v[i]);
    }
    highest = warp_max(highest);
    for (unsigned column = 8 * lane; column < width; column += 8 * LANES(32)) {
        total += sum(8, exponentials(seen_scores(kind, row, runs, edges, column), highest));
    }
    Vec share = splat(1.0f / team_sum(32, total));
    for (unsigned column = 8 * lane; column < width; column += 8 * LANES(32)) {
        store(8, kind, row, column, mul(exponentials(seen_scores(kind, row, runs, edges, column), highest), share));
    }
}
