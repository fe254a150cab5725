// Turns records into results, by the rules of csrc/core/ops/totals.c. The workgroup's y picks the
// statistic. Types are parameters here, so that one pipeline serves every call.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "wide.glsl"

#include "element.glsl"
#include "record.glsl"

#include "number.glsl"
#include "product.glsl"
#include "sums.glsl"
#include "threshold_table.glsl"

layout(binding = BINDING_PARAMETERS) uniform Parameters {
    Finish finish;
};
layout(binding = BINDING_DATA) writeonly buffer Results {
    uint results[];
};

// One output's elements, less those that the reduction skips.
struct Sample {
    uvec2 selected, finite, count;
    bool has_nan, has_posinf, has_neginf;
};

const uint FINITE = 0, INFINITE = 1, NAN = 2;

struct Value {
    uint kind;
    Number number; // of an infinity, only the sign
};

const Value NOT_A_NUMBER = Value(NAN, ZERO);
const uvec2 NONE = uvec2(0);

Record record;
Recipe recipe;
Sample taken;

Value infinite(bool negative) {
    return Value(INFINITE, number_of(uvec4(0), 0, negative));
}

Value whole(uvec2 count) {
    return Value(FINITE, number_of(count));
}

void raise_if(bool condition, uint flag) {
    if (condition)
        results[flag] = 1;
}

Sample take_sample() {
    uvec2 selected = read_count(record, COUNT_SELECTED);
    uvec2 nans = read_count(record, COUNT_NAN);
    uvec2 posinfs = read_count(record, COUNT_POSINF), neginfs = read_count(record, COUNT_NEGINF);
    uvec2 finite = subtract(selected, add(nans, add(posinfs, neginfs)));
    if (finish.skips_nan != 0)
        nans = NONE;
    if (finish.skips_infinity != 0)
        posinfs = neginfs = NONE;
    return Sample(selected, finite, add(finite, add(nans, add(posinfs, neginfs))), nans != NONE,
                  posinfs != NONE, neginfs != NONE);
}

uvec2 zero_count() {
    return subtract(taken.selected, read_count(record, COUNT_NONZERO));
}

Value count() {
    return whole(recipe.quantity == QUANTITY_FINITE_COUNT ? taken.finite
                 : recipe.quantity == QUANTITY_ZERO_COUNT
                     ? zero_count()
                     : read_count(record, recipe.quantity - QUANTITY_COUNT));
}

Value position() {
    uvec2 complement = read_head(record).xy;
    raise_if(complement == NONE, FLAG_EMPTY_SLICE);
    return whole(complement == NONE ? NONE : ~complement);
}

Value product() {
    Product product = read_product(record);
    bool has_infinity = taken.has_posinf || taken.has_neginf, has_zero = zero_count() != NONE;
    if (taken.has_nan || (has_infinity && has_zero))
        return NOT_A_NUMBER;
    if (has_infinity)
        return infinite(product.negative);
    if (has_zero) // an integer 0 has no sign
        return Value(FINITE, number_of(uvec4(0), 0, product.negative && is_float(finish.type)));
    const int FAR = 2000; // every type has overflowed or underflowed
    int exponent = int(product.exponent.x);
    exponent = widen(exponent) == product.exponent ? clamp(exponent, -FAR, FAR)
               : product.exponent.y < TOP_BIT      ? FAR
                                                   : -FAR;
    return Value(FINITE, Number(product.significand, uvec4(0), exponent, false, product.negative,
                                product.wrapped));
}

Value extremum() {
    bool may_be_empty = recipe.has_initial != 0 || finish.skips_infinity != 0;
    raise_if(taken.selected == NONE && !may_be_empty, FLAG_EMPTY_SLICE);
    if (taken.count == NONE || taken.has_nan)
        return NOT_A_NUMBER;
    uvec4 head = read_head(record);
    uvec2 least = taken.has_neginf || taken.finite == NONE ? infinity(finish.type, taken.has_neginf)
                                                           : element_of(~head.xy, finish.type);
    uvec2 greatest = taken.has_posinf || taken.finite == NONE
                         ? infinity(finish.type, !taken.has_posinf)
                         : element_of(head.zw, finish.type);
    bool of_magnitude = recipe.quantity == QUANTITY_LARGEST;
    bool takes_least =
        of_magnitude ? is_below(magnitude(greatest, finish.type), magnitude(least, finish.type))
                     : recipe.quantity == QUANTITY_LEAST;
    uvec2 element = takes_least ? least : greatest;
    Term term = term_of(element, finish.type);
    return Value(is_finite(element, finish.type) ? FINITE : INFINITE,
                 number_of(uvec4(term.significand, 0, 0),
                           unit_exponent(finish.type) + int(term.doublings),
                           term.negative && !of_magnitude));
}

Value nonfinite_moment() {
    bool keeps_sign = recipe.quantity == QUANTITY_SUM;
    bool cancels =
        keeps_sign ? taken.has_posinf && taken.has_neginf : recipe.quantity == QUANTITY_SPREAD;
    return taken.has_nan || cancels ? NOT_A_NUMBER : infinite(keeps_sign && taken.has_neginf);
}

Number read_total() {
    bool of_sum = recipe.quantity == QUANTITY_SUM || recipe.quantity == QUANTITY_LEVEL;
    bool of_spread = recipe.quantity == QUANTITY_SPREAD;
    Row row = find_row(record, of_sum ? RECORD_TAIL : finish.square_word,
                       of_sum ? finish.square_word : finish.record_words);
    Row other = find_row(record, RECORD_TAIL, of_spread ? finish.square_word : RECORD_TAIL);
    return combine_rows(record, row, of_spread ? taken.count : widen(1u), other,
                        unit_exponent(finish.type) * (of_sum ? 1 : 2));
}

Value moment() {
    if (taken.count == NONE)
        return recipe.averages != 0 ? NOT_A_NUMBER : whole(NONE);
    if (taken.count != taken.finite)
        return nonfinite_moment();
    Number number = read_total();
    // The divisor is n, or n * (n - ddof): at most 106 bits.
    uvec2 freedom = shift_left(widen(1u), DDOF_FRACTION_BITS);
    if (recipe.quantity == QUANTITY_SPREAD)
        freedom = subtract(shift_left(taken.count, DDOF_FRACTION_BITS), finish.ddof);
    if (freedom == NONE || freedom.y >= TOP_BIT) { // NumPy's var divides by 0; its nanvar is NaN
        bool is_nan_form = finish.skips_nan != 0 && finish.skips_infinity == 0;
        return is_zero(number) || is_nan_form ? NOT_A_NUMBER : infinite(false);
    }
    uint bits = recipe.type.significand_bits + 1;
    if (recipe.averages != 0)
        number =
            divide(number, number_of(multiply(taken.count, freedom), -DDOF_FRACTION_BITS, false),
                   recipe.takes_root != 0 ? 2 * bits : bits);
    return Value(FINITE, recipe.takes_root != 0 ? square_root(number, bits) : number);
}

uint table_of(Slicing slicing, uint index) {
    if (slicing.channels == 0)
        return 0;
    uint channel = (slicing.first_channel + index) % slicing.channels;
    bool is_long = channel >= slicing.short_channels;
    uint slice = slicing.short_slice + uint(is_long);
    return uint((channel - (is_long ? slicing.short_channels : 0)) % slice < slice / 16 * 16);
}

uvec2 requantize(Number sum) {
    uint interval = find_interval(table_of(finish.slicing, gl_GlobalInvocationID.x),
                                  sum.negative ? negate(sum.wrapped) : sum.wrapped);
    raise_if(interval == 0 || interval == TABLE_THRESHOLDS, FLAG_OVERFLOW);
    return element_in(interval, recipe.type);
}

uvec2 round_value(Value value) {
    if (recipe.quantity == QUANTITY_LEVEL)
        return requantize(value.number);
    if (is_float(recipe.type))
        return value.kind == NAN        ? canonical_nan(recipe.type)
               : value.kind == INFINITE ? infinity(recipe.type, value.number.negative)
                                        : round_to_float(value.number, recipe.type);
    uvec2 element;
    raise_if(!round_to_integer(value.number, recipe.type, element) && finish.wraps == 0,
             FLAG_OVERFLOW);
    return element;
}

uvec2 against_initial(uvec2 element) {
    if (taken.count == NONE)
        return recipe.initial;
    if (taken.has_nan)
        return element;
    if (is_nan(recipe.initial, recipe.type))
        return finish.skips_nan != 0 ? element : recipe.initial;
    bool initial_is_lower =
        is_below(key_of(recipe.initial, recipe.type), key_of(element, recipe.type));
    return initial_is_lower == (recipe.quantity == QUANTITY_LEAST) ? recipe.initial : element;
}

void main() {
    uint index = gl_GlobalInvocationID.x;
    if (index >= finish.area.outputs)
        return;
    record = record_of(finish.area, index, 0);
    recipe = finish.recipes[gl_WorkGroupID.y];
    taken = take_sample();
    raise_if(read_count(record, COUNT_VISITED) != finish.visited, FLAG_INCOMPLETE);
    raise_if(read_count(record, COUNT_SPILLED) != NONE, FLAG_SPILLED);

    uvec2 element = round_value(recipe.quantity >= QUANTITY_SUM        ? moment()
                                : recipe.quantity >= QUANTITY_LEAST    ? extremum()
                                : recipe.quantity == QUANTITY_PRODUCT  ? product()
                                : recipe.quantity == QUANTITY_POSITION ? position()
                                                                       : count());
    if (recipe.has_initial != 0)
        element = against_initial(element);
    if (recipe.type.bits == 64) {
        results[recipe.first_word + 2 * index] = element.x;
        results[recipe.first_word + 2 * index + 1] = element.y;
    } else {
        results[recipe.first_word + index] = element.y;
    }
}
