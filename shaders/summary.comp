// Counts, extrema and sums, for any layout.
#version 450
#extension GL_GOOGLE_include_directive : require
#define ALLOWS_COLUMNS true
#include "summary.glsl"
