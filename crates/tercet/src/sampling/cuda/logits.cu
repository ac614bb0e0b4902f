// What a row of logits gives, as `docs/draws.md` defines it.
//
// A row goes through stages, each a pass over its tokens and then a decision. A block takes a row through all of them.
// A few long rows are first split among blocks, for a stage in each launch: the next launch decides, alike in every
// block. Masses are integers, and other sums have one order, so no split changes a bit.
//
// The lone draw needs no cut for top-p or min-p. A token is drawn as if they were off, and one pass tells whether it
// survives them.
#include "sampling/cuda/cut.cuh"

enum Stage { MAXIMUM, TOP_K, ROUND, NUCLEUS, SURVIVORS, RAW, DONE, REFUSED };
enum Logprobs : i64 { NO_LOGPROBS, FILTERED, UNFILTERED };

/// What a pass finds.
struct Findings {
    u64 sums[MAX_CHUNKS];
    /// Each chunk's unrounded mass. In the first pass, each block's largest logit, and half way along, its bound.
    double floats[MAX_CHUNKS];
    Histogram histogram;
};

template <class T> struct alignas(256) State {
    Stage stage;
    /// How many blocks have made this stage's pass. None, if it is still to be made.
    int blocks;
    Masses<T> masses;
    Cut<T> cut;
    /// The places after the candidates, and later the nucleus; and after the round's candidates.
    Ranked<T> kept, last;
    u128 whole;
    u64 round, min_mass;
    i64 token;
    bool is_likely;
    /// Of the distribution that is asked for.
    double total;

    bool survives(T logit, i64 first, int offset) const { return kept.follows(logit, first, offset) && masses.whole(logit) >= min_mass; }
};

struct Logits {
    Draws draws;
    Setting temperature, top_k, top_p, min_p;
    /// The draws from each row.
    i64 count;
    Logprobs logprobs;
    i64 needs_survivors, splits;
    /// For each row, what the last launch left and what this one leaves. Any may be null.
    const char* states_before;
    const Findings* findings_before;
    char* states;
    Findings* findings;
    /// For each row, the survivors' mass in each chunk.
    u64* survivor_sums;
    i64* indices;
    /// Log-probabilities or probabilities, in C order.
    Line floats;
};

static_assert(sizeof(State<double>) == 256 && sizeof(Findings) == 40 << 10, "logits.rs allocates them");

/// Rounds to nearest, by way of 64 bits of which the last stands for all that are dropped.
inline double to_double(u128 value) {
    const int dropped = 64 - __clzll(i64(value >> 64));
    const u64 kept = u64(value >> dropped);
    return double(kept | (u128(kept) << dropped != value)) * from_bits(u64(1023 + dropped) << 52);
}

/// The first token at which the sum of `mass` exceeds `bits / 2^52` of its total. The whole warp must call it.
template <class T, class Mass> inline i64 invert(const Tokens<T>& tokens, const u64* sums, u128 total, u64 bits, Mass mass) {
    u128 target = u128(bits) * total >> 52;
    const i64 start = locate(tokens.chunks, target, [&](i64 chunk) { return sums[chunk]; }) * tokens.chunk_len;
    u64 within = u64(target);
    return start + locate(lesser(tokens.chunk_len, tokens.logits.len - start), within, [&](i64 offset) {
        return mass(tokens.logits.template get<T>(start + offset), start + offset);
    });
}

template <class Sum, class Part> inline Sum total_of(const Part* parts, int count) {
    Sum total = 0;
    for (int part = lane(); part < count; part += WARP) total += parts[part];
    return warp_sum(total);
}

template <class T> struct Row {
    const Logits& task;
    i64 row;
    int split;
    Tokens<T> tokens;

    u64 top_k() const {
        const u64 k = task.top_k.is_negative(row) ? 0 : task.top_k.whole(row);
        return task.temperature.real(row) == 0 ? 1 : k < u64(tokens.logits.len) ? k : 0;
    }

    /// By the whole block, which leaves its share of the sums in `out`, and a histogram in `own`.
    void pass(const State<T>& state, Findings& out, Histogram& own, T (&room)[2][WARP]) {
        const Stage stage = state.stage;
        const Masses<T> masses = stage == RAW ? Masses<T>{state.masses.largest, rate_of(1)} : state.masses;
        if (stage == MAXIMUM) {
            const auto larger = [](T a, T b) { return spreading_max(a, b); };
            T highest = -infinity();
            tokens.pass([&](T logit, i64, int) { highest = larger(highest, logit); });
            const T largest = block_fold(warp_fold(highest, larger), room[0], larger);
            const T bound = top_k() > 1 ? lower_bound(highest, top_k(), room[1]) : largest;
            if (threadIdx.x == 0) out.floats[split] = largest, out.floats[MAX_CHUNKS / 2 + split] = bound;
        } else if (stage == TOP_K || stage == NUCLEUS) {
            for (int word = threadIdx.x; word < 3 * DIGITS; word += blockDim.x) own.words[word / DIGITS][word % DIGITS] = 0;
            __syncthreads();
            Cut<T>(state.cut).count(tokens, masses, own);
        } else if (stage == ROUND) {
            const Ranked<T> last = state.last;
            u64 sum = 0;
            const auto add = [&](T logit, i64 first, int offset) {
                const u64 mass = masses.whole(logit);
                sum += last.follows(logit, first, offset) ? mass : 0;
            };
            tokens.pass(add, [&](int chunk) {
                sum = warp_sum(sum);
                if (lane() == 0) out.sums[chunk] = sum;
                sum = 0;
            });
        } else {
            u64 sum = 0;
            double unrounded = 0;
            const auto add = [&](T logit, i64 first, int offset) {
                if (stage == RAW || state.survives(logit, first, offset)) sum += masses.whole(logit), unrounded += masses.unrounded(logit);
            };
            tokens.pass(add, [&](int chunk) {
                sum = warp_sum(sum), unrounded = warp_sum(unrounded);
                if (lane() == 0) out.sums[chunk] = sum, out.floats[chunk] = unrounded;
                sum = 0, unrounded = 0;
            });
        }
    }

    /// By a whole warp, whose lanes all get the same state.
    __noinline__ void decide(State<T>& state, const Findings& found) const {
        const i64 len = tokens.logits.len;
        switch (state.stage) {
            case MAXIMUM: begin(state, found); break;
            case TOP_K:
                if (state.cut.narrow(found.histogram, state.masses, len, state.kept)) state.stage = ROUND, state.last = state.kept;
                break;
            case ROUND:
                if (has_drawn(state, found)) after_draw(state);
                break;
            case NUCLEUS:
                if (state.cut.narrow(found.histogram, state.masses, len, state.kept)) state.stage = SURVIVORS;
                break;
            default:
                state.total = total_of<double>(found.floats, tokens.chunks);
                for (int chunk = lane(); state.stage == SURVIVORS && split == 0 && task.count > 1 && chunk < tokens.chunks; chunk += WARP) {
                    task.survivor_sums[row * tokens.chunks + chunk] = found.sums[chunk];
                }
                state.stage = state.stage == SURVIVORS && task.logprobs == UNFILTERED ? RAW : DONE;
        }
        state.blocks = 0;
    }

    void begin(State<T>& state, const Findings& found) const {
        const auto greatest = [&](const double* values) {
            double most = -infinity();
            for (int block = lane(); block < state.blocks; block += WARP) most = spreading_max(most, values[block]);
            return T(warp_fold(most, [](double a, double b) { return spreading_max(a, b); }));
        };
        const T largest = greatest(found.floats), bound = greatest(found.floats + MAX_CHUNKS / 2);
        const double temperature = task.temperature.real(row), top_p = task.top_p.real(row), min_p = task.min_p.real(row);
        const bool are_shares = top_p >= 0 && top_p <= 1 && min_p >= 0 && min_p <= 1;
        if (!(is_finite(largest) && is_weight(temperature) && are_shares && task.draws.has_stream(row))) {
            task.draws.refuse(row);
            state.stage = REFUSED;
            return;
        }
        const u64 k = top_k();
        state.masses = {largest, rate_of(temperature)}, state.min_mass = u64(ceil(min_p * 0x1p40));
        state.kept = state.last = {T(-infinity()), 0}, state.round = 0;
        state.cut = k == 1 ? Cut<T>::among_ties(0, largest, tokens.logits.len) : Cut<T>::among_logits(k - 1, bound, false);
        state.stage = k > 0 ? TOP_K : ROUND;
    }

    bool has_drawn(State<T>& state, const Findings& found) const {
        const u128 total = total_of<u128>(found.sums, tokens.chunks);
        const double top_p = task.top_p.real(row);
        if (state.round == 0) state.whole = total;
        else if (total == 0 || (state.is_likely && to_double(total) < top_p * to_double(state.whole))) return true;
        if (task.count == 0) return true;
        state.token = invert(tokens, found.sums, total, Stream(task.draws, row).bits(state.round++), [&](T logit, i64 index) {
            return state.last.follows(logit, index, 0) ? state.masses.whole(logit) : 0;
        });
        state.last = {tokens.logits.template get<T>(state.token), state.token};
        const u64 mass = state.masses.whole(state.last.logit);
        state.is_likely = mass >= state.min_mass;
        return mass == state.whole || (state.is_likely && top_p == 1);
    }

    void after_draw(State<T>& state) const {
        const double top_p = task.top_p.real(row);
        state.stage = task.needs_survivors ? (top_p < 1 ? NUCLEUS : SURVIVORS) : task.logprobs == UNFILTERED ? RAW : DONE;
        if (state.stage != NUCLEUS) return;
        // The greatest mass that top-p allows before a token.
        u128 before = 0;
        for (u128 bit = u128(1) << 73; bit > 0; bit >>= 1) {
            if (to_double(before | bit) < top_p * to_double(state.whole)) before |= bit;
        }
        state.cut = Cut<T>::among_logits(before, state.kept.logit, true);
    }
};

template <class T> __global__ void __launch_bounds__(MAX_THREADS, 1) pick_tokens(const __grid_constant__ Logits task) {
    __shared__ Findings findings;
    __shared__ State<T> state;
    __shared__ T room[2][WARP];
    for (i64 block = blockIdx.x; block < task.draws.rows.count * task.splits; block += gridDim.x) {
        i64 index = block;
        const int split = int(split_off(index, task.splits));
        Row<T> row = {task, index, split, Tokens<T>(task.draws.rows.row(index), split, int(task.splits))};
        __syncthreads();
        if (threadIdx.x == 0) state = task.states_before ? reinterpret_cast<const State<T>*>(task.states_before)[index] : State<T>{};
        __syncthreads();
        for (const Findings* found = task.findings_before + index;; found = &findings) {
            if (threadIdx.x < WARP && state.blocks > 0) {
                State<T> next = state;
                row.decide(next, *found);
                __syncwarp();
                if (lane() == 0) state = next;
            }
            __syncthreads();
            if (state.stage >= DONE) break;
            row.pass(state, task.findings ? task.findings[index] : findings, findings.histogram, room);
            __syncthreads();
            if (threadIdx.x == 0) state.blocks = int(task.splits);
            if (task.findings) break;
            __syncwarp();
        }
        const bool has_histogram = task.findings && (state.stage == TOP_K || state.stage == NUCLEUS);
        for (int digit = threadIdx.x; has_histogram && digit < DIGITS; digit += blockDim.x) {
            task.findings[index].histogram.add(digit, findings.histogram.at(digit));
        }
        if (threadIdx.x > 0 || split > 0) continue;
        if (task.states) reinterpret_cast<State<T>*>(task.states)[index] = state;
        if (!task.findings && task.count > 0) task.indices[index * task.count] = state.stage == DONE ? state.token : -1;
    }
}

/// A warp takes each draw, for its token unless it is the first, and for its log-probability.
template <class T> __global__ void __launch_bounds__(THREADS) further_tokens(const __grid_constant__ Logits task) {
    for (i64 index = grid_thread() / WARP; index < task.draws.rows.count * task.count; index += grid_threads() / WARP) {
        i64 row = index;
        const i64 draw = split_off(row, task.count);
        const State<T>& state = reinterpret_cast<const State<T>*>(task.states)[row];
        const Tokens<T> tokens(task.draws.rows.row(row));
        i64 token = state.stage == DONE ? state.token : -1;
        if (draw > 0 && token >= 0) {
            const u64* sums = task.survivor_sums + row * tokens.chunks;
            const u64 bits = Stream(task.draws, row, FURTHER_TOKENS).bits(draw - 1);
            token = invert(tokens, sums, total_of<u128>(sums, tokens.chunks), bits, [&](T logit, i64 index) {
                return state.survives(logit, index, 0) ? state.masses.whole(logit) : 0;
            });
        }
        if (lane() > 0) continue;
        task.indices[index] = token;
        if (task.logprobs == NO_LOGPROBS) continue;
        double logprob = not_a_number();
        if (token >= 0) {
            // Masses are too coarse for a rare token, so its logit is used.
            const double rate = task.logprobs == FILTERED ? state.masses.rate * 0x1.62e42fefa39efp-1 : 1;
            logprob = (tokens.logits.template get<double>(token) - state.masses.largest) * rate - log(state.total * 0x1p-40);
        }
        store(task.floats.at(index), task.floats.type, logprob);
    }
}

/// A thread takes each token.
template <class T> __global__ void __launch_bounds__(THREADS) token_probabilities(const __grid_constant__ Logits task) {
    for (i64 index = grid_thread(); index < task.floats.len; index += grid_threads()) {
        i64 row = index;
        const i64 token = split_off(row, task.draws.rows.first.len);
        const State<T>& state = reinterpret_cast<const State<T>*>(task.states)[row];
        const T logit = task.draws.rows.row(row).template get<T>(token);
        double probability = not_a_number();
        if (state.stage == DONE) {
            const bool can_be_drawn = state.survives(logit, token, 0) && state.masses.whole(logit) > 0;
            probability = can_be_drawn ? state.masses.unrounded(logit) / state.total : 0;
        }
        store(task.floats.at(index), task.floats.type, probability);
    }
}
