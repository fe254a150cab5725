// Looks up quantized results in the staircases of csrc/core/number/threshold_table.h.

layout(binding = BINDING_MASK) readonly buffer Staircases {
    uvec2 rises[];
};

// The key is signed.
uint find_stair(uint staircase, uvec2 key) {
    const uvec2 SIGN = uvec2(0, TOP_BIT);
    uint low = 0, high = STAIRCASE_RISES;
    while (low < high) {
        uint middle = (low + high) / 2;
        if (is_below(key ^ SIGN, rises[staircase * STAIRCASE_RISES + middle] ^ SIGN))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

uvec2 element_on(uint stair, ElementType type) {
    return element_of(uvec2(0, (stair - 1) << 24), type);
}
