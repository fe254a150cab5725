// What a pipeline is specialised for.

layout(constant_id = CONSTANT_TYPE) const uint TYPE_BITS = 32;
layout(constant_id = CONSTANT_TYPE + 1) const uint TYPE_SIGNIFICAND_BITS = 24;
layout(constant_id = CONSTANT_TYPE + 2) const uint TYPE_IS_SIGNED = 1;
layout(constant_id = CONSTANT_TYPE + 3) const uint TYPE_IS_BOOL = 0;
layout(constant_id = CONSTANT_DIGITS) const uint DIGITS = 2;
layout(constant_id = CONSTANT_FEATURES) const uint FEATURES = 0;

#define TYPE ElementType(TYPE_BITS, TYPE_SIGNIFICAND_BITS, TYPE_IS_SIGNED, TYPE_IS_BOOL)
#define HAS(features) ((FEATURES & (features)) != 0)
