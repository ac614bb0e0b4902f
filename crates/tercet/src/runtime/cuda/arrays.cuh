// Strided arrays whose element type is known at run time. Strides are in bytes.
#pragma once
#include "runtime/cuda/numbers.cuh"

/// In the order of `ElementType`.
enum Type : i64 { BOOL, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, COMPLEX_F32, COMPLEX_F64 };

constexpr int MAX_AXES = 16;

/// Dimensions in C order, with their strides in each of `N` arrays.
template <int N> struct Batch {
    i64 count;
    struct {
        i64 len, strides[N];
    } axes[MAX_AXES];

    struct Offsets {
        i64 of[N];
    };

    Offsets offsets(i64 index) const {
        Offsets offsets = {};
#pragma unroll 1
        for (int axis = int(count) - 1; axis >= 0; axis--) {
            const i64 position = axis == 0 ? index : split_off(index, axes[axis].len);
#pragma unroll
            for (int array = 0; array < N; array++) offsets.of[array] += position * axes[axis].strides[array];
        }
        return offsets;
    }
};

struct Half {
    unsigned short bits;

    explicit operator float() const {
        const u32 sign = u32(bits & 0x8000) << 16, size = u32(bits & 0x7fff) << 13;
        // The product moves the exponent's bias, and makes subnormals normal.
        return from_bits(sign | (size >= 0x7c00u << 13 ? size | 0x7f800000 : bits_of(from_bits(size) * 0x1p112f)));
    }
};

struct Brain {
    unsigned short bits;

    explicit operator float() const { return from_bits(u32(bits) << 16); }
};

template <class T> inline T read(const char* at) { return *reinterpret_cast<const T*>(at); }
template <class T> inline void write(char* at, T value) { *reinterpret_cast<T*>(at) = value; }

/// Signed types are extended by their sign.
inline u64 load_integer(const char* at, Type type) {
    switch (type) {
        case BOOL: return read<unsigned char>(at) != 0;
        case U8: return read<unsigned char>(at);
        case U16: return read<unsigned short>(at);
        case U32: return read<u32>(at);
        case I8: return read<signed char>(at);
        case I16: return read<short>(at);
        case I32: return read<int>(at);
        default: return read<u64>(at);
    }
}

/// `load<float>` takes the float types of up to 32 bits, `load<double>` any real type, and `load<Complex>` any.
template <class T> T load(const char* at, Type type);

template <> inline float load(const char* at, Type type) {
    return type == F32 ? read<float>(at) : type == F16 ? float(read<Half>(at)) : float(read<Brain>(at));
}

__noinline__ inline double load_rare(const char* at, Type type) {
    if (type >= F16) return load<float>(at, type);
    const u64 integer = load_integer(at, type);
    return type == U64 ? double(integer) : double(i64(integer));
}

template <> inline double load(const char* at, Type type) {
    return type == F64 ? read<double>(at) : type == F32 ? read<float>(at) : load_rare(at, type);
}

template <> inline Complex load(const char* at, Type type) {
    if (type == COMPLEX_F32) return {read<float>(at), read<float>(at + 4)};
    if (type == COMPLEX_F64) return {read<double>(at), read<double>(at + 8)};
    return load<double>(at, type);
}

/// Results are of 32 or 64 bits.
inline void store(char* at, Type, float value) { write(at, value); }
inline void store(char* at, Type type, double value) { type == F32 ? write(at, float(value)) : write(at, value); }
inline void store(char* at, Type type, i64 value) { type == I32 ? write(at, int(value)) : write(at, value); }
inline void store(char* at, Type type, Complex value) {
    const Type part = type == COMPLEX_F32 ? F32 : F64;
    store(at, part, value.re);
    store(at + (part == F32 ? 4 : 8), part, value.im);
}

/// Neighbouring values, aligned for the widest access that moves them.
template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
    T at[N];

    static bool can_start_at(const char* address) { return u64(address) % alignof(Pack) == 0; }
};

template <class T> using Quad = Pack<T, 4>;

/// Evenly spaced values.
struct Line {
    char* data;
    Type type;
    i64 len, stride;

    Line moved(i64 offset) const { return {data + offset, type, len, stride}; }
    char* at(i64 index) const { return data + index * stride; }
    template <class T> T get(i64 index) const { return load<T>(at(index), type); }

    /// Whether its values can be read in place, four at a time.
    template <class T> bool has_quads_of() const {
        return type == (sizeof(T) == 4 ? F32 : F64) && stride == sizeof(T) && Quad<T>::can_start_at(data);
    }

    /// Quad `n` starts at `first + n * step`, where `step` is a multiple of 4. Past the end, values are `fill`.
    template <class T, int N> __forceinline__ void get_quads(Quad<T> (&quads)[N], i64 first, int step, T fill) const {
        if constexpr (sizeof(T) == 4) {
            if (type == F32) return get_stored<float>(quads, first, step, fill);
            type == F16 ? get_stored<Half>(quads, first, step, fill) : get_stored<Brain>(quads, first, step, fill);
        } else if (type == F64) {
            get_stored<double>(quads, first, step, fill);
        } else {
            get_each(quads, first, step, fill, [&](const char* at) { return load<double>(at, type); });
        }
    }

    template <class T> __forceinline__ Quad<T> get_quad(i64 first, T fill) const {
        Quad<T> quads[1];
        get_quads(quads, first, 0, fill);
        return quads[0];
    }

    /// `get_quads`, where the stored type is known. One branch covers all the loads, so that they overlap.
    template <class Stored, class T, int N>
    __forceinline__ void get_stored(Quad<T> (&quads)[N], i64 first, int step, T fill) const {
        const char* start = at(first);
        if (stride != sizeof(Stored) || first + (N - 1) * step + 4 > len || !Quad<Stored>::can_start_at(start)) {
            return get_each(quads, first, step, fill, [](const char* at) { return T(read<Stored>(at)); });
        }
#pragma unroll
        for (int n = 0; n < N; n++) {
            const Quad<Stored> stored = read<Quad<Stored>>(start + n * step * sizeof(Stored));
#pragma unroll
            for (int place = 0; place < 4; place++) quads[n].at[place] = T(stored.at[place]);
        }
    }

    template <class T, int N, class Load>
    __forceinline__ void get_each(Quad<T> (&quads)[N], i64 first, int step, T fill, Load load_one) const {
        const char* start = at(first);
        const int left = int(greater<i64>(lesser<i64>(len - first, N * step + 4), 0));
#pragma unroll
        for (int n = 0; n < N; n++) {
#pragma unroll
            for (int place = 0; place < 4; place++) {
                const int index = n * step + place;
                quads[n].at[place] = index < left ? load_one(start + index * stride) : fill;
            }
        }
    }
};

struct Matrix {
    Line first_row;
    i64 rows, row_stride;

    Matrix moved(i64 offset) const { return {first_row.moved(offset), rows, row_stride}; }
    Line row(i64 index) const { return first_row.moved(index * row_stride); }
};

/// The lines along an array's last axis, in C order.
struct Rows {
    Line first;
    i64 count;
    Batch<1> batch;

    Line row(i64 index) const { return first.moved(batch.offsets(index).of[0]); }
};
