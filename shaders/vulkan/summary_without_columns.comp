// summary.comp with no barrier in its loops. SwiftShader stops at one even under a specialisation
// constant that is false, and then mixes up the barriers of threads that make unequal passes.
#version 450
#extension GL_GOOGLE_include_directive : require
#define ALLOWS_COLUMNS false
#include "../summary.glsl"
