// The CPU back end.
#pragma once

#include "core/progression.h"
#include "core/reduction.h"
#include "core/status.h"

// Writes the reduction's outputs. Safe to call from several threads at once.
Status cpu_reduce(const Reduction *reduction);

// Every element of the range fits its type.
void cpu_write_progression(const Progression *range, char *data);

// For tests: with shortcuts off, every sum is taken again exactly and rounded in integers.
void cpu_allow_shortcuts(bool allow);
