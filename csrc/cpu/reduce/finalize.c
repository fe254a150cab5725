// Turns a complete strip into results.
#include <math.h>

#include "core/base/counters.h"
#include "core/layout/gather.h"
#include "core/number/round.h"
#include "core/ops/state.h"
#include "cpu/reduce/job.h"

// The index of the strip's first result, if its results lie side by side and fill whole vectors, so
// that the kernels can write them in place. Else -1.
static int64_t place_of_results(const Plan *plan, const Strip *strip) {
    if (strip->lanes % MAX_VECTOR_BYTES != 0 || plan->kept.loops[0].stride.of[OPERAND_OUTPUT] != 1)
        return -1;
    Cursor cursor;
    cursor_start(&cursor, &plan->kept, &plan->origin, strip->first_output);
    return strip->lanes <= cursor_run(&cursor) ? cursor.at.of[OPERAND_OUTPUT] : -1;
}

// Whether the statistic is a count that is plainly 0 in every lane.
static bool counts_nothing(const Strip *strip, Statistic statistic) {
    if (statistic < STAT_NAN_COUNT || statistic > STAT_ZERO_COUNT || strip->has_exclusions)
        return false;
    int64_t zeros = 0;
    for (int lane = 0; statistic == STAT_ZERO_COUNT && lane < strip->lanes; lane++)
        zeros |= strip->size - integer_at(strip, COLUMN_NONZERO, lane);
    return zeros == 0;
}

void finish_strip(const Job *job, Scratch *scratch, Strip *strip, int64_t first_output) {
    strip->first_output = first_output;
    int64_t place = place_of_results(&job->plan, strip);
    for (int i = 0; i < job->reduction->output_count && !keeps_states(job->reduction); i++) {
        const Output *output = &job->reduction->outputs[i];
        if (output->is_zeroed && counts_nothing(strip, output->statistic))
            continue;
        int size = dtype_size(output->dtype);
        // Extrema are first written in the input's type, which must not be the wider.
        bool in_place = place >= 0 && (size >= element_size(job) || !(job->needs & NEED_EXTREMA));
        job->family->finish(strip, output,
                            in_place ? output->data + place * size : scratch->results);
        if (!in_place)
            scatter_results(&job->plan, first_output, strip->lanes, scratch->results, size, output);
    }
}

static Status position_result(const Strip *strip, int lane, DType dtype, uint64_t *bits) {
    int64_t position = integer_at(strip, COLUMN_POSITION, lane);
    return position < 0 ? STATUS_EMPTY_SLICE : convert_element(position, DTYPE_INT64, dtype, bits);
}

static Status product_result(const Strip *strip, int lane, DType dtype, uint64_t *bits) {
    double sign = real_at(strip, COLUMN_PRODUCT_SIGN, lane);
    if (fabs(sign) != 1) { // 0, inf or NaN; an integer 0 has no sign
        uint64_t special = is_float(strip->reduction->input.dtype) ? double_bits(sign) : 0;
        return convert_element(special, DTYPE_FLOAT64, dtype, bits);
    }
    if (strip->reduction->wrap && !is_float(dtype) && dtype != DTYPE_BOOL) {
        *bits = integer_at(strip, COLUMN_PRODUCT_WRAPPED, lane);
        return STATUS_OK;
    }
    // Past this exponent, every type has overflowed or underflowed.
    int exponent = (int)clamp(integer_at(strip, COLUMN_PRODUCT_EXPONENT, lane), -1100, 1100);
    Term high = double_term(sign * real_at(strip, COLUMN_PRODUCT_HIGH, lane));
    Term minus_low = double_term(-sign * real_at(strip, COLUMN_PRODUCT_LOW, lane));
    high.exponent += exponent;
    minus_low.exponent += exponent;
    Dyadic head, tail, product;
    dyadic_set(&head, high);
    dyadic_set(&tail, minus_low);
    dyadic_subtract(&product, &head, &tail);
    return round_value(&product, dtype, strip->reduction->wrap, bits);
}

static Tally tally_of(const Job *job, const Strip *strip, int lane) {
    int size = element_size(job);
    Tally tally = {
        .size = strip->size,
        .nonzero_count = job->needs & NEED_NONZERO ? integer_at(strip, COLUMN_NONZERO, lane) : 0,
        .least = load_element(element_cell(strip, COLUMN_LEAST, lane, size), size),
        .greatest = load_element(element_cell(strip, COLUMN_GREATEST, lane, size), size),
    };
    if (strip->has_exclusions) {
        tally.size -= integer_at(strip, COLUMN_MASKED, lane);
        tally.nan_count = integer_at(strip, COLUMN_NAN, lane);
        tally.posinf_count = integer_at(strip, COLUMN_POSINF, lane);
        tally.neginf_count = integer_at(strip, COLUMN_NEGINF, lane);
    }
    return tally;
}

// Adds a ball of radius 0, which is the exact sum already. Returns false for any other.
static bool take_exact_ball(LongAccumulator *sum, const Strip *strip, Column column, int lane) {
    if (real_at(strip, column + 2, lane) != 0)
        return false;
    long_accumulator_add(sum, double_term(real_at(strip, column, lane)));
    long_accumulator_add(sum, double_term(real_at(strip, column + 1, lane)));
    return true;
}

static bool take_exact_balls(Sums *sums, const Strip *strip, int lane) {
    *sums = (Sums){0};
    return (!(strip->needs & NEED_SUM) ||
            take_exact_ball(&sums->values, strip, COLUMN_SUM, lane)) &&
           (!(strip->needs & NEED_SQUARES) ||
            take_exact_ball(&sums->squares, strip, COLUMN_SQUARES, lane));
}

// Adds a lane of an exact strip to its state. Returns false if a ball has a radius after all.
static bool add_exact_lane(const Strip *strip, int lane, const Tally *tally, int64_t index) {
    const Column sums[] = {COLUMN_SUM, COLUMN_SQUARES};
    int count = strip->needs & NEED_SQUARES ? 2 : 1;
    for (int i = 0; i < count; i++)
        if (real_at(strip, sums[i] + 2, lane) != 0)
            return false;
    StateShape shape = state_shape(strip->reduction->input.dtype);
    State *state = state_at(strip->reduction->outputs[0].data, &shape, index);
    state_add_tally(state, &shape, tally);
    for (int i = 0; i < count; i++)
        for (int part = 0; part < 2 + strip->tail_length; part++) {
            Column column = part < 2 ? sums[i] + part : tail_column(sums[i], part - 2);
            state_add_term(state, &shape, i, double_term(real_at(strip, column, lane)));
        }
    return true;
}

// The lanes that wait for the exact fallback.
typedef struct {
    int count;
    Tally tallies[FALLBACK_LANES];
    Offsets bases[FALLBACK_LANES];
} FallbackQueue;

static Status run_fallback(const Job *job, Scratch *scratch, FallbackQueue *queue) {
    count_event(COUNTER_READ_AGAIN, queue->count);
    Status status = exact_fallback(job, scratch, queue->bases, queue->count);
    for (int i = 0; i < queue->count && status == STATUS_OK; i++)
        status = write_results(job->reduction, &queue->tallies[i], &scratch->sums[i],
                               queue->bases[i].of[OPERAND_OUTPUT]);
    queue->count = 0;
    return status;
}

static Status finalize_lane(const Job *job, Scratch *scratch, const Strip *strip, int lane,
                            Offsets base, FallbackQueue *queue) {
    const Reduction *reduction = job->reduction;
    if (job->needs & (NEED_POSITION | NEED_PRODUCT)) {
        const Output *output = &reduction->outputs[0];
        uint64_t bits;
        Status status = job->needs & NEED_POSITION
                            ? position_result(strip, lane, output->dtype, &bits)
                            : product_result(strip, lane, output->dtype, &bits);
        if (status == STATUS_OK)
            write_result(output, base.of[OPERAND_OUTPUT], bits);
        return status;
    }
    Tally tally = tally_of(job, strip, lane);
    if (strip->exact && job->shortcuts &&
        add_exact_lane(strip, lane, &tally, base.of[OPERAND_OUTPUT]))
        return STATUS_OK;
    Sums *sums = &scratch->sums[0];
    if (!sums_matter(reduction, &tally) || (job->shortcuts && take_exact_balls(sums, strip, lane)))
        return write_results(reduction, &tally, sums, base.of[OPERAND_OUTPUT]);
    queue->tallies[queue->count] = tally;
    queue->bases[queue->count++] = base;
    bool alone = reduction->input.pager; // several outputs side by side would thrash its pages
    return alone || queue->count == FALLBACK_LANES ? run_fallback(job, scratch, queue) : STATUS_OK;
}

Status finalize_strip(const Job *job, Scratch *scratch, const Strip *strip, int64_t first_output) {
    bool only_pending = job->shortcuts && !keeps_states(job->reduction);
    if (only_pending && !strip->any_pending)
        return STATUS_OK;
    FallbackQueue queue;
    queue.count = 0;
    int finalized = 0;
    Status status = STATUS_OK;
    for (int lane = 0; lane < strip->lanes && status == STATUS_OK; lane++) {
        if (only_pending && !integer_at(strip, COLUMN_PENDING, lane))
            continue;
        status = finalize_lane(job, scratch, strip, lane,
                               locate_output(&job->plan, first_output + lane), &queue);
        finalized++;
    }
    count_event(COUNTER_ROUNDED_EXACTLY, finalized);
    return status == STATUS_OK && queue.count > 0 ? run_fallback(job, scratch, &queue) : status;
}
