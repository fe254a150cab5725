// Updates, merges and exact results. Every change first does all that can fail, and then commits
// under the lock, where nothing can interrupt it.
#include "api/accumulator/accumulator.h"

enum { MAX_CHANNELS = 1 << 24 };

bool start_totals(Totals *totals, bool has_channels, int64_t channels, DType dtype, Fault *fault) {
    DType wide = widened_dtype(dtype);
    *totals = (Totals){channels,
                       0,
                       wide,
                       allocate_zeros(channels, state_shape(wide).bytes, fault),
                       empty_sketch(has_channels, channels),
                       is_coded(dtype) ? dtype : 0};
    return totals->states;
}

void free_totals(Totals *totals) {
    free(totals->states);
    free_sketch(&totals->sketch);
}

Accumulator *ts_accumulator_new(AccumulatorOptions options, Fault *fault) {
    options.channel_axis = options.has_channels ? options.channel_axis : 0;
    if (options.channel_axis < -MAX_DIMS || options.channel_axis >= MAX_DIMS) {
        refuse(fault, STATUS_BAD_VALUE, "channel_axis must be an axis of an array, not %lld",
               (long long)options.channel_axis);
        return NULL;
    }
    Accumulator *accumulator = allocate_zeros(1, sizeof *accumulator, fault);
    int64_t channels = !options.has_channels;
    if (accumulator)
        *accumulator =
            (Accumulator){options, .totals = {channels, 0, DTYPE_FLOAT64, NULL,
                                              empty_sketch(options.has_channels, channels)}};
    return accumulator;
}

void ts_accumulator_free(Accumulator *accumulator) {
    if (!accumulator || is_orphaned(accumulator)) // whose pointers may be half changed
        return;
    free_device_totals(accumulator->on_devices);
    free_totals(&accumulator->totals);
    free(accumulator);
}

AccumulatorOptions ts_accumulator_options(const Accumulator *accumulator) {
    return accumulator->options;
}

bool add_states(const Input *batch, uint64_t axes, Statistic kind, void *states,
                const Resident *resident, Fault *fault) {
    Reduction reduction = {*batch,
                           axes,
                           SKIP_NONFINITE,
                           .accumulator = resident,
                           .output_count = 1,
                           .outputs[0] = {kind, .data = states}};
    return run_reduction(&reduction, fault);
}

// If the states cannot take those of this type, copies them into `fresh` ones that can. Mixed types
// share the states of float64, whose sums reach past those of every other type.
static bool prepare_states(const Totals *totals, DType dtype, Totals *fresh, Fault *fault) {
    if (totals->states && (totals->dtype == dtype || totals->dtype == DTYPE_FLOAT64))
        return true;
    if (!start_totals(fresh, false, totals->channels, totals->states ? DTYPE_FLOAT64 : dtype,
                      fault))
        return false;
    if (totals->states)
        merge_states(fresh->states, fresh->dtype, totals->states, totals->dtype, totals->channels);
    return true;
}

// Adds totals, and with a `batch` also counts that into the sketch.
static bool add_to_host(Totals *totals, const Totals *more, const Input *batch, uint64_t axes,
                        Fault *fault) {
    AUTO_TOTALS fresh = {0};
    int64_t most = totals->length + more->length;
    if (!prepare_states(totals, more->dtype, &fresh, fault) ||
        !(batch ? sketch_count(&totals->sketch, batch, axes, most, fault)
                : sketch_merge(&totals->sketch, &more->sketch, most, fault)))
        return false;
    bool is_first = !totals->states;
    totals->coded = is_first || totals->coded == more->coded ? more->coded : 0;
    if (fresh.states) {
        if (is_first)
            memcpy(fresh.states, more->states, totals->channels * state_shape(more->dtype).bytes);
        void *old = totals->states;
        totals->states = fresh.states;
        totals->dtype = fresh.dtype;
        fresh.states = old;
    }
    if (!is_first)
        merge_states(totals->states, totals->dtype, more->states, more->dtype, totals->channels);
    return true;
}

bool add_totals(Totals *totals, const Totals *more, Fault *fault) {
    return add_to_host(totals, more, NULL, 0, fault);
}

static bool check_length(int64_t length, Fault *fault) {
    return length <= MAX_ELEMENTS ||
           refuse(fault, STATUS_OVERFLOW,
                  "an accumulator takes at most 2**48 elements for each channel");
}

// The one way in for totals, and so the one check that their channels match. Totals with no states
// stand for a batch that stays on its device.
static bool commit(Accumulator *accumulator, const Totals *more, const Input *batch, uint64_t axes,
                   Fault *fault) {
    HOLD(held, accumulator, false);
    if (!held)
        return false;
    ENTER_SCOPE(false);
    Totals *totals = &held->totals, before = *totals;
    if (held->has_begun && more->channels != totals->channels)
        return BAD_VALUE("the accumulator has %lld channels along axis %d, and cannot take %lld",
                         (long long)totals->channels, (int)held->options.channel_axis,
                         (long long)more->channels);
    if (!check_length(totals->length + more->length, fault))
        return false;
    totals->channels = totals->sketch.channels = more->channels;
    if (more->states ? add_to_host(totals, more, batch, axes, fault)
                     : update_on_device(held, batch, axes, fault)) {
        totals->length += more->length;
        held->has_begun = true;
        return true;
    }
    if (!held->has_begun) { // the next batch may have other channels
        free_sketch(&totals->sketch);
        *totals = before;
    }
    return false;
}

bool ts_accumulator_add(Accumulator *accumulator, const Input *batch, uint64_t axes,
                        bool of_magnitudes, Fault *fault) {
    ENTER_SCOPE(!batch->pager);
    if (!ts_check_input(batch, fault))
        return false;
    AccumulatorOptions options = accumulator->options;
    int64_t channels = extent_of(batch, ~axes), length = channels > 0 ? extent_of(batch, axes) : 0;
    if (!options.has_channels && channels != 1)
        return BAD_VALUE("the accumulator has no channels, and cannot take %lld",
                         (long long)channels);
    if (!of_magnitudes && can_stay_on_device(accumulator, batch, axes))
        return commit(accumulator, &(Totals){channels, length}, batch, axes, fault);

    Input nothing; // an empty batch is no reason to wait for its device
    if (batch->resident && length == 0) {
        ts_view(&nothing, "", given_dtype(batch), batch->ndim, batch->shape);
        batch = &nothing;
    }
    AUTO_TOTALS more = {0};
    if (!start_totals(&more, options.has_channels, channels, given_dtype(batch), fault) ||
        !add_states(batch, axes, of_magnitudes ? STAT_MAGNITUDE_STATE : STAT_STATE, more.states,
                    NULL, fault))
        return false;
    more.length = length;
    StateShape shape = state_shape(more.dtype);
    for (int64_t i = 0; of_magnitudes && i < channels; i++) { // no extrema were tracked
        Tally *tally = &state_at(more.states, &shape, i)->tally;
        tally->least = tally->greatest = 0;
    }
    // A short batch is counted straight into the sketch, which spares a sketch of its own.
    bool in_place = options.has_sketch && batch->device == CPU_DEVICE && !batch->pager &&
                    channels * length <= MAX_UNBROKEN_HISTOGRAM;
    return (!options.has_sketch || in_place ||
            sketch_count(&more.sketch, batch, axes, length, fault)) &&
           commit(accumulator, &more, in_place ? batch : NULL, axes, fault);
}

bool ts_accumulator_update(Accumulator *accumulator, const Input *batch, Fault *fault) {
    uint64_t axes = ALL_AXES;
    if (!ts_check_input(batch, fault) ||
        (accumulator->options.has_channels &&
         !ts_other_axes(&axes, accumulator->options.channel_axis, batch->ndim, fault)))
        return false;
    if (extent_of(batch, ~axes) > MAX_CHANNELS)
        return BAD_VALUE("x has %lld channels; the limit is %d", (long long)extent_of(batch, ~axes),
                         MAX_CHANNELS);
    return ts_accumulator_add(accumulator, batch, axes, false, fault);
}

bool ts_accumulator_merge(Accumulator *accumulator, Accumulator *other, Fault *fault) {
    AccumulatorOptions mine = accumulator->options, theirs = other->options;
    if (mine.has_channels != theirs.has_channels)
        return BAD_VALUE(
            "an accumulator with a channel_axis cannot merge one without, nor the reverse");
    if (mine.channel_axis != theirs.channel_axis)
        return BAD_VALUE(
            "an accumulator with channel_axis=%d cannot merge one with channel_axis=%d",
            (int)mine.channel_axis, (int)theirs.channel_axis);
    if (mine.has_sketch != theirs.has_sketch)
        return BAD_VALUE(
            "an accumulator with distribution=%s cannot merge one with distribution=%s",
            mine.has_sketch ? "True" : "False", theirs.has_sketch ? "True" : "False");
    // The lower address is locked first, so that two merges cannot wait for each other.
    HOLD(first, accumulator < other ? accumulator : other, false);
    if (!first)
        return false;
    HOLD(source, other, true);
    return source && (!source->has_begun || commit(accumulator, &source->totals, NULL, 0, fault));
}

// Pools the channels into `whole`, which has none.
static bool pool_totals(Totals *whole, const Totals *totals, Fault *fault) {
    StateShape shape = state_shape(totals->dtype);
    for (int64_t i = 0; i < totals->channels; i++) {
        whole->length += state_at(totals->states, &shape, i)->tally.size;
        if (!check_length(whole->length, fault))
            return false;
    }
    pool_states(whole->states, &shape, totals->states, totals->channels);
    return sketch_pool(&whole->sketch, &totals->sketch, fault);
}

Accumulator *ts_accumulator_pooled(Accumulator *accumulator, Fault *fault) {
    HOLD(held, accumulator, true);
    Accumulator *pooled =
        held ? ts_accumulator_new((AccumulatorOptions){.has_sketch = held->options.has_sketch},
                                  fault)
             : NULL;
    if (!pooled || !held->has_begun || held->totals.channels == 0)
        return pooled;
    pooled->has_begun = true;
    if (start_totals(&pooled->totals, false, 1, held->totals.coded ?: held->totals.dtype, fault) &&
        pool_totals(&pooled->totals, &held->totals, fault))
        return pooled;
    ts_accumulator_free(pooled);
    return NULL;
}

bool ts_accumulator_shape(Accumulator *accumulator, int64_t *channels, DType *dtype, Fault *fault) {
    HOLD(held, accumulator, true);
    if (!held)
        return false;
    *channels = held->totals.channels;
    *dtype = held->totals.coded ?: held->totals.dtype;
    return true;
}

bool check_channels(const Accumulator *accumulator, int64_t channels, Fault *fault) {
    return channels == accumulator->totals.channels ||
           BAD_VALUE("the accumulator has %lld channels, not %lld",
                     (long long)accumulator->totals.channels, (long long)channels);
}

bool ts_accumulator_reduce(Accumulator *accumulator, int64_t channels, Reduction *reduction,
                           Fault *fault) {
    HOLD(held, accumulator, true);
    ENTER_SCOPE(false);
    if (!held || !check_channels(held, channels, fault))
        return false;
    set_dtype(&reduction->input, held->totals.coded ?: held->totals.dtype);
    if (!check_outputs(reduction, fault))
        return false;
    if (reduction_needs(reduction) & (NEED_POSITION | NEED_PRODUCT))
        return BAD_VALUE("an accumulator keeps no positions or products");
    if (has_coded_output(reduction))
        return reduce_to_codes(reduction, channels, held->totals.states, fault);
    AUTO_TOTALS none = {0};
    return (held->has_begun || start_totals(&none, false, channels, DTYPE_FLOAT64, fault)) &&
           stop(fault, write_from_states(reduction, held->totals.states ?: none.states, channels));
}
