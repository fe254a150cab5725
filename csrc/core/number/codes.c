#include "core/number/codes.h"

#include "core/number/round.h"

// A coded float has at most 3 fraction bits, so its bfloat16 ends in 4 zeros.
enum { CODED_DTYPE_COUNT = DTYPE_COUNT - NATIVE_DTYPE_COUNT, SPARE_BITS = 4 };

static struct {
    uint16_t elements[CODE_COUNT];
    uint8_t codes[1 << (16 - SPARE_BITS)]; // by slot_of()
} tables[CODED_DTYPE_COUNT];

static uint64_t slot_of(uint64_t element, int size) {
    return size == 1 ? element : element >> SPARE_BITS;
}

// As in ml_dtypes, the unused bits of a byte mean nothing in an integer, and minus in a float.
static uint16_t decode(uint64_t code, DType dtype) {
    DType from = dtype;
    if (DTYPES[dtype].specials == SPECIALS_POWERS_OF_TWO) {
        double power = __builtin_ldexp(1, (int)code - DTYPES[dtype].bias);
        code = code == CODE_COUNT - 1 ? nan_bits(DTYPE_FLOAT64) : double_bits(power);
        from = DTYPE_FLOAT64;
    } else if (is_float(dtype) && code > magnitude_mask(dtype)) {
        code |= sign_bit(dtype);
    }
    uint64_t element = 0;
    convert_element(code & (sign_bit(from) | magnitude_mask(from)), from, widened_dtype(dtype),
                    &element);
    return element;
}

// Codes are taken in falling order, so that the one with no unused bit set wins its slot.
__attribute__((constructor)) static void fill_tables(void) {
    for (int i = 0; i < CODED_DTYPE_COUNT; i++) {
        DType dtype = NATIVE_DTYPE_COUNT + i;
        for (int code = CODE_COUNT - 1; code >= 0; code--) {
            uint16_t element = tables[i].elements[code] = decode(code, dtype);
            tables[i].codes[slot_of(element, dtype_size(widened_dtype(dtype)))] = code;
        }
    }
}

const uint16_t *decoding_table(DType dtype) {
    return tables[dtype - NATIVE_DTYPE_COUNT].elements;
}

bool encode_elements(uint8_t *codes, const char *widened, int64_t count, DType dtype) {
    const uint16_t *elements = decoding_table(dtype);
    int size = dtype_size(widened_dtype(dtype));
    for (int64_t i = 0; i < count; i++) {
        uint64_t element = load_element(widened + i * size, size);
        codes[i] = tables[dtype - NATIVE_DTYPE_COUNT].codes[slot_of(element, size)];
        if (elements[codes[i]] != element)
            return false;
    }
    return true;
}
