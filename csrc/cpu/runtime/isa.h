// Chooses among the builds of the kernels at run time.
#pragma once

#include "kernels/kernels.h"

enum { MAX_ISAS = 3 };

// The builds that this processor can run, best first. Returns their number.
int supported_kernels(const Kernels *supported[MAX_ISAS]);

const Kernels *active_kernels(void);
void activate_kernels(const Kernels *kernels);
