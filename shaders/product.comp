// Products. Zeros, infinities and NaNs are only counted.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "walk.glsl"

#include "product.glsl"

Product factor_of(uvec2 element) {
    Term term = term_of(element, TYPE);
    Product factor = ONE;
    if (is_finite(element, TYPE) && !is_zero(element, TYPE)) {
        uint zeros = leading_zeros(term.significand);
        factor.significand.zw = shift_left(term.significand, zeros);
        factor.exponent = widen(unit_exponent(TYPE) + int(term.doublings + 63 - zeros));
        factor.wrapped = term.significand;
    }
    factor.negative = term.negative && !is_nan(element, TYPE);
    return factor;
}

void main() {
    Share share = find_share();
    if (share.first_tile == walk.tiles)
        return;
    Record record = record_of(walk.area, share.output_index, share.part);
    Product product = read_product(record);
    FOR_EACH_TILE (tile, share) {
        Round round = find_round(share, tile);
        uint offset = 0;
        for (; offset < round.reach; offset += step_pitch()) {
            for (uint i = 0; i < min(round.reach - offset, STEP_ELEMENTS); i++) {
                uvec2 element;
                counts[COUNT_SELECTED] += uint(load_element(round, offset + i, element));
                counts[COUNT_NONZERO] += uint(!is_zero(element, TYPE));
                count_nonfinite(element);
                product = multiply(product, factor_of(element));
            }
        }
        count_visited(round, offset);
    }
    write_product(record, product);
    store_counts(record);
}
