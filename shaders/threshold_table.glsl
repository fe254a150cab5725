// Looks up quantized results in the threshold tables of csrc/core/number/threshold_table.h.

layout(binding = BINDING_MASK) readonly buffer ThresholdTables {
    uvec2 thresholds[];
};

// The key is signed.
uint find_interval(uint table, uvec2 key) {
    const uvec2 SIGN = uvec2(0, TOP_BIT);
    uint low = 0, high = TABLE_THRESHOLDS;
    while (low < high) {
        uint middle = (low + high) / 2;
        if (is_below(key ^ SIGN, thresholds[table * TABLE_THRESHOLDS + middle] ^ SIGN))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

uvec2 element_in(uint interval, ElementType type) {
    return element_of(uvec2(0, (interval - 1) << 24), type);
}
