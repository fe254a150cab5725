#include "core/ops/state.h"

#include "core/number/round.h"

enum { MAX_STATE_LIMBS = 68 + 134 }; // float64's

// From the unit to the top bit of MAX_ELEMENTS terms, and a sign.
static Limbs limbs_for(int unit, int top) {
    return (Limbs){unit >> 5, ((top + 48) >> 5) + 1 - (unit >> 5)};
}

StateShape state_shape(DType dtype) {
    int unit = is_float(dtype) ? unit_exponent(dtype) : 0;
    int top = is_float(dtype) ? top_exponent(dtype) + 1 : 8 * dtype_size(dtype);
    StateShape shape = {dtype, limbs_for(unit, top), limbs_for(2 * unit, 2 * top)};
    shape.bytes = sizeof(State) + round_up(shape.sum.count + shape.squares.count, 2) * 4;
    return shape;
}

// NOLINTBEGIN(clang-analyzer-security.ArrayBound): it cannot see that every row has limbs

// Adds, or subtracts, `length` limbs and above them copies of `fill`.
static void add_limbs(uint32_t *target, int room, const uint32_t *source, int length, uint32_t fill,
                      bool subtracts) {
    uint32_t flip = -(uint32_t)subtracts;
    uint64_t carry = subtracts;
    int i = 0;
    for (int end = (int)smaller(room, length); i < end; i++, carry >>= 32) {
        carry += (uint64_t)target[i] + (source[i] ^ flip);
        target[i] = (uint32_t)carry;
    }
    for (; i < room && (uint32_t)((fill ^ flip) + carry) != 0; i++, carry >>= 32) {
        carry += (uint64_t)target[i] + (fill ^ flip);
        target[i] = (uint32_t)carry;
    }
}

static void add_value(State *state, const StateShape *shape, bool to_squares, const Dyadic *value) {
    Limbs limbs = to_squares ? shape->squares : shape->sum;
    int skipped = value->scale - limbs.scale;
    if (value->length > 0 && skipped >= 0) // it always is, unless another thread changed the data
        add_limbs(state->limbs + (to_squares ? shape->sum.count : 0) + skipped,
                  limbs.count - skipped, value->limbs, value->length, 0, value->negative);
}

void state_add_term(State *state, const StateShape *shape, bool to_squares, Term term) {
    if (term.magnitude == 0)
        return;
    Limbs limbs = to_squares ? shape->squares : shape->sum;
    uint32_t *row = state->limbs + (to_squares ? shape->sum.count : 0);
    int zeros = __builtin_ctzll(term.magnitude), place = term.exponent + zeros - 32 * limbs.scale;
    __int128 carry = (__int128)(term.magnitude >> zeros) << (place & 31);
    carry = term.negative ? -carry : carry;
    // The place is never negative, unless another thread changed the data.
    for (int i = place >> 5; i >= 0 && i < limbs.count && carry != 0; i++, carry >>= 32) {
        carry += row[i];
        row[i] = (uint32_t)carry;
    }
}

void state_add_sums(State *state, const StateShape *shape, const Sums *sums) {
    Dyadic value;
    long_accumulator_read(&sums->values, &value);
    add_value(state, shape, false, &value);
    long_accumulator_read(&sums->squares, &value);
    add_value(state, shape, true, &value);
}

void state_add_tally(State *state, const StateShape *shape, const Tally *tally) {
    Tally *total = &state->tally;
    if (finite_count(tally) > 0) {
        bool is_first = finite_count(total) == 0;
        if (is_first || sorts_below(tally->least, total->least, shape->dtype))
            total->least = tally->least;
        if (is_first || sorts_below(total->greatest, tally->greatest, shape->dtype))
            total->greatest = tally->greatest;
    }
    total->size += tally->size;
    total->nan_count += tally->nan_count;
    total->posinf_count += tally->posinf_count;
    total->neginf_count += tally->neginf_count;
    total->nonzero_count += tally->nonzero_count;
}

static void add_row(uint32_t *target, Limbs to, const uint32_t *source, Limbs from) {
    int skipped = from.scale - to.scale;
    add_limbs(target + skipped, to.count - skipped, source, from.count,
              (int32_t)source[from.count - 1] >> 31, false);
}

// NOLINTEND(clang-analyzer-security.ArrayBound)

void merge_states(void *targets, DType to, const void *sources, DType from, int64_t count) {
    StateShape wide = state_shape(to), narrow = state_shape(from);
    for (int64_t i = 0; i < count; i++) {
        State *target = state_at(targets, &wide, i);
        const State *source = state_at(sources, &narrow, i);
        Tally tally = source->tally;
        if (from != to) { // rounding keeps the extrema in order
            convert_element(tally.least, from, to, &tally.least);
            convert_element(tally.greatest, from, to, &tally.greatest);
        }
        state_add_tally(target, &wide, &tally);
        add_row(target->limbs, wide.sum, source->limbs, narrow.sum);
        add_row(target->limbs + wide.sum.count, wide.squares, source->limbs + narrow.sum.count,
                narrow.squares);
    }
}

// Each limb is summed apart, and the carries are passed on at the end.
void pool_states(State *target, const StateShape *shape, const void *sources, int64_t count) {
    int limbs = shape->sum.count + shape->squares.count;
    uint64_t sums[MAX_STATE_LIMBS] = {0}, carry = 0;
    for (int64_t i = 0; i < count; i++) {
        const State *source = state_at(sources, shape, i);
        state_add_tally(target, shape, &source->tally);
        for (int limb = 0; limb < limbs; limb++)
            sums[limb] += source->limbs[limb];
    }
    for (int limb = 0; limb < limbs; limb++, carry >>= 32) {
        carry = (limb == shape->sum.count ? 0 : carry) + sums[limb] + target->limbs[limb];
        target->limbs[limb] = (uint32_t)carry;
    }
}

static void read_row(LongAccumulator *sum, const uint32_t *row, Limbs limbs) {
    int64_t *digits = sum->digits + limbs.scale - LONG_ACCUMULATOR_SCALE;
    for (int i = 0; i < limbs.count; i++)
        digits[i] = i == limbs.count - 1 ? (int64_t)(int32_t)row[i] : row[i];
}

Status write_from_states(const Reduction *reduction, const void *states, int64_t count) {
    StateShape shape = state_shape(reduction->input.dtype);
    Sums sums = {0};
    Status status = STATUS_OK;
    for (int64_t i = 0; i < count && status == STATUS_OK; i++) {
        const State *state = state_at(states, &shape, i);
        read_row(&sums.values, state->limbs, shape.sum);
        read_row(&sums.squares, state->limbs + shape.sum.count, shape.squares);
        status = write_results(reduction, &state->tally, &sums, i);
    }
    return status;
}
