// The coded types of core/types.h: tables between their bytes and their widened elements.
#pragma once

#include "core/number/dtype.h"

enum { CODE_COUNT = 256 };

// The bits of each byte's element, in widened_dtype(dtype).
const uint16_t *decoding_table(DType dtype);

// The way back. False if an element is no value of the type.
bool encode_elements(uint8_t *codes, const char *widened, int64_t count, DType dtype);
