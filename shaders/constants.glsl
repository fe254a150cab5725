// What a pipeline is specialised for.

layout(constant_id = CONSTANT_TYPE) const uint TYPE_BITS = 32;
layout(constant_id = CONSTANT_TYPE + 1) const uint TYPE_SIGNIFICAND_BITS = 24;
layout(constant_id = CONSTANT_TYPE + 2) const uint TYPE_IS_SIGNED = 1;
layout(constant_id = CONSTANT_TYPE + 3) const uint TYPE_IS_BOOL = 0;
layout(constant_id = CONSTANT_LIMBS) const uint LIMBS = 2;
layout(constant_id = CONSTANT_FEATURES) const uint FEATURES = 0;
layout(constant_id = CONSTANT_RECORD_WORDS) const uint RECORD_WORDS = 1;
layout(constant_id = CONSTANT_SLOTS) const uint SLOTS = 1;
layout(constant_id = CONSTANT_BURST) const uint BURST = 1;

// A loop up to this is unrolled by the driver, after it has dropped what the type does not need.
// That keeps the shader small; and glslc, if it unrolled the loop itself, would lose `precise`.
layout(constant_id = CONSTANT_COUNT) const uint STEP_LENGTH = STEP_ELEMENTS;

#define TYPE ElementType(TYPE_BITS, TYPE_SIGNIFICAND_BITS, TYPE_IS_SIGNED, TYPE_IS_BOOL)
#define HAS(features) ((FEATURES & (features)) != 0)
