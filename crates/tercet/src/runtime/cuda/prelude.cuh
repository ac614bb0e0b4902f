// What every kernel needs. NVRTC has no standard headers.
//
// Functions are the device's by default. No product is fused with a sum unless `fma` says so. A kernel takes one
// struct, whose fields all have eight bytes, and loops over its tasks, so any number of blocks will do.
#pragma once

using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;
using u128 = unsigned __int128;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;
/// The threads in a block, unless a kernel says otherwise.
constexpr int THREADS = 256;
constexpr u64 NONE = ~0ull;

template <class T> struct Limits;
template <> struct Limits<float> {
    static constexpr float MIN_NORMAL = 0x1p-126f, MAX = 0x1.fffffep127f;
};
template <> struct Limits<double> {
    static constexpr double MIN_NORMAL = 0x1p-1022, MAX = 0x1.fffffffffffffp1023;
};

inline u64 bits_of(double value) { return u64(__double_as_longlong(value)); }
inline u32 bits_of(float value) { return __float_as_uint(value); }
inline double from_bits(u64 bits) { return __longlong_as_double(i64(bits)); }
inline float from_bits(u32 bits) { return __uint_as_float(bits); }
inline float infinity() { return from_bits(0x7f800000u); }
inline float not_a_number() { return from_bits(0x7fc00000u); }

template <class T> inline bool is_nan(T value) { return value != value; }
template <class T> inline bool is_finite(T value) { return fabs(value) <= Limits<T>::MAX; }
template <class T> inline T lesser(T a, T b) { return b < a ? b : a; }
template <class T> inline T greater(T a, T b) { return b > a ? b : a; }
template <class T> inline T ceil_div(T a, T b) { return (a + b - 1) / b; }

/// The greater, or NaN if either is.
template <class T> inline T spreading_max(T a, T b) { return b > a || is_nan(b) ? b : a; }
#if __CUDA_ARCH__ >= 800
template <> inline float spreading_max(float a, float b) {
    float larger;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
    return larger;
}
#endif

/// Within two units in the last place, for normal numbers.
inline float rough_inverse_root(float value) {
#ifdef __CUDA_ARCH__
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
#else
    return 1 / sqrt(value);
#endif
}

/// Division takes a hundred instructions in 64 bits, and a fifth of that in 32.
inline i64 quotient(i64 a, i64 b) { return (a | b) >> 32 ? a / b : i64(u32(a) / u32(b)); }

/// Takes the fastest-changing part, one of `len`, off a flat index.
inline i64 split_off(i64& index, i64 len) {
    const i64 outer = quotient(index, len), position = index - outer * len;
    index = outer;
    return position;
}

/// How many of `len` places, from the first, satisfy `holds`. None does after one that doesn't.
template <class Holds> inline i64 partition_point(i64 len, Holds holds) {
    i64 low = 0;
    while (low < len) {
        const i64 middle = (low + len) / 2;
        if (holds(middle)) low = middle + 1;
        else len = middle;
    }
    return low;
}

inline int lane() { return threadIdx.x % WARP; }
inline i64 grid_thread() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
inline i64 grid_threads() { return i64(gridDim.x) * blockDim.x; }

/// Another lane's value. The whole warp must call it.
template <class T> inline T from_lane(T value, int source) {
    u32 words[sizeof(T) / 4];
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (u32& word : words) word = __shfl_sync(ALL_LANES, word, source);
    memcpy(&value, words, sizeof(T));
    return value;
}

/// Gives every lane the same result, if `combine` is symmetric.
template <class T, class Combine> inline T warp_fold(T value, Combine combine) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        value = combine(value, from_lane(value, lane() ^ distance));
    }
    return value;
}

template <class T> inline T warp_sum(T value) {
    return warp_fold(value, [](T a, T b) { return a + b; });
}

/// The sum of this lane's value and those of the lanes before it.
template <class T> inline T warp_prefix(T value) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const T earlier = from_lane(value, (lane() - distance) & (WARP - 1));
        if (lane() >= distance) value = earlier + value;
    }
    return value;
}
