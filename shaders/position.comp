// The position of the first NaN, else of the first least or greatest element.
#version 450
#extension GL_GOOGLE_include_directive : require
#include "prelude.glsl"
#include "walk.glsl"

// The sought element has the greatest rank. The two zeros are equal, as in NumPy.
uvec2 rank_of(uvec2 element) {
    uvec2 key = key_of(is_zero(element, TYPE) ? uvec2(0) : element, TYPE);
    uvec2 rank = is_nan(element, TYPE) ? uvec2(~0u) : walk.seeks_least != 0 ? ~key : key;
    return uvec2(TYPE_BITS == 64 ? rank.x : 0, rank.y);
}

// The round's best as a record's head, or 0 if it has no candidate.
uvec4 search_round(Round round) {
    uvec2 best = uvec2(0);
    uint best_offset = 0, offset = 0;
    bool found = false;
    for (; offset < round.reach; offset += step_pitch()) {
        for (uint i = 0; i < STEP_ELEMENTS; i++) {
            uvec2 element;
            bool selected = load_element(round, offset + i, element);
            bool skipped = walk.skips_nan != 0 && is_nan(element, TYPE);
            uvec2 rank = rank_of(element);
            if (selected && !skipped && (!found || is_below(best, rank))) {
                best = rank;
                best_offset = offset + i;
                found = true;
            }
        }
    }
    count_visited(round, offset);
    return found ? uvec4(~advance(round.first, walk.run, best_offset).place, best) : uvec4(0);
}

void main() {
    Share share = find_share();
    if (share.first_tile == walk.tiles)
        return;
    Record record = record_of(walk.area, share.output_index, share.part);
    uvec4 best = read_head(record);
    FOR_EACH_TILE (tile, share)
        best = greater(best, search_round(find_round(share, tile)));
    write_head(record, best);
    store_counts(record);
}
