#include "core/base/counters.h"

_Atomic int64_t counters[COUNTER_COUNT];
