// What the table in exact_block.c takes from enclose.c.
#pragma once

#include "kernels/build.h"
#include "kernels/dot.h"

void PER_ISA(enclose_pairs)(Strip *strip, const PairPanel *given, PanelWork *work);
