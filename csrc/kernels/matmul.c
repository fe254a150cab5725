// Matrix products in doubles, each with a bound on its error.
//
// Let u = 2^-53, d be a slab's depth, n the number of slabs and D = d + n + 2. In a slab, the scale
// s of a result is the product of its two lines' norms, or 0 if they are nowhere both nonzero. By
// Cauchy and Schwarz the magnitudes of its products total at most s. S is the sum of s over slabs.
//
// A plain sum rounds each product at most D times. Its terms' magnitudes total B = S.
//
// A compensated sum starts each slab at the pivot 4 s, with norms raised to powers of two. It stays
// between 3 s and 5 s, so each step's change is a double, and the product less that change is what
// the step lost: at most 5 u s, fused or not. Adding the slab to the total loses at most 2 u S, and
// that is known exactly. These losses are the terms of a plain sum, the low part, with B = 5 D u S.
//
// Either way the error is at most D u B, but for a factor near 1 that round_balls() allows for.
// All that is computed is a multiple of q, the product of the two lines' quanta. So if B is at most
// 2^52 q nothing rounds: the radius is 0, which decides ties and zeros too.
//
// Norms are at least 2^-450, so the radius dwarfs what underflow could lose. They leave out NaNs
// and infinities, which reach the high part by IEEE's rules. Nothing overflows if S is below 2^899.
#include "kernels/matmul.h"

#include <math.h>

#include "kernels/quantize.h"
#include "kernels/round_balls.h"
#include "kernels/table.h"

enum {
    PATCH_ROWS = 4, // a patch is the part of a square that registers hold
    PATCH_VECTORS = 3,
    PANEL_LINES = REAL_LANES < 4 ? 12 : PATCH_VECTORS * REAL_LANES,
    PANEL_VECTORS = PANEL_LINES / REAL_LANES,
    SQUARE_LENGTH = PANEL_LINES * PANEL_LINES,
    SUPPORT_WORDS = SLAB_DEPTH / 64,
};

// A few lines side by side. Those past the block's last are zeros.
typedef struct {
    Reals norms[PANEL_VECTORS];
    Bits quanta[PANEL_VECTORS]; // powers of two that divide every element, in all slabs so far
    Bits supports[SUPPORT_WORDS][PANEL_VECTORS]; // a bit for each step: whether it is not 0
    Reals steps[SLAB_DEPTH][PANEL_VECTORS];
} LinePanel;

// The sums for a panel of rows and one of columns.
typedef struct {
    Reals high[PANEL_LINES][PANEL_VECTORS], scale[PANEL_LINES][PANEL_VECTORS];
    Reals low[PANEL_LINES][PANEL_VECTORS]; // a plain sum leaves it untouched
} Square;

INLINE int panels_in(Lines lines) {
    return (int)divide_up(lines.count, PANEL_LINES);
}

INLINE int lines_in(Lines lines, int panel) {
    return (int)smaller(lines.count - panel * PANEL_LINES, PANEL_LINES);
}

// One line's entry, in all lanes.
INLINE Reals splat_line(const void *vectors, int line) {
    return splat_real(((const double *)vectors)[line]);
}

static void pack_by_line(const Block *block, Lines lines, Slab slab) {
    ptrdiff_t depth = block->depth, panel_bytes = PANEL_LINES * depth * dtype_size(slab.dtype);
    for (int i = 0; i < panels_in(lines); i++) {
        const char *source = slab.data + i * panel_bytes;
        int length = lines_in(lines, i) * block->depth;
        PER_ISA(widen)(block->staging, source, slab.dtype, &(Tile){.length = length});
        memset(block->staging + length, 0, (PANEL_LINES * depth - length) * sizeof(double));
        Transposition transposition = {.source = (const char *)block->staging,
                                       .stride = depth * (ptrdiff_t)sizeof(double),
                                       .length = block->depth,
                                       .lanes = PANEL_LINES,
                                       .ahead = source + panel_bytes,
                                       .target = (char *)((LinePanel *)lines.panels)[i].steps,
                                       .pitch = PANEL_LINES * sizeof(double)};
        PER_ISA(transpose)(&transposition, sizeof(double));
    }
}

static void pack_by_step(const Block *block, Lines lines, Slab slab) {
    LinePanel *panels = lines.panels;
    Reals(*row)[PANEL_VECTORS] = (void *)block->staging;
    memset(row[panels_in(lines) - 1], 0, sizeof *row);
    for (ptrdiff_t step = 0; step < block->depth; step++) {
        PER_ISA(widen)(block->staging, slab.data + step * lines.count * dtype_size(slab.dtype),
                       slab.dtype, &(Tile){.length = lines.count});
        for (int i = 0; i < panels_in(lines); i++)
            UNROLLED_FOR (int v = 0; v < PANEL_VECTORS; v++)
                panels[i].steps[step][v] = row[i][v];
    }
}

// Finds the norms, quanta and supports of a vector of lines.
//
// Clearing the last set bit of x takes away its quantum, or at least half of a power of two. The
// high halves of lanes compare faster, and hold the exponents.
INLINE void measure_lines(const Block *block, LinePanel *panel, int v, DType dtype) {
    const long long exponent = (long long)overflow_bits(DTYPE_FLOAT64);
    Bits quanta = block->start == 0 ? ALL_LANES : panel->quanta[v];
    Reals squares = splat_real(0x1p-900);
    for (int word = 0, step = 0; word < SUPPORT_WORDS; word++) {
        Bits support = NO_LANES;
        for (int end = (int)smaller(step + 64, block->depth); step < end; step++) {
            Reals x = absolute(panel->steps[step][v]);
            x = keep_where(are_finite(x), x);
            Bits is_zero = (Bits)(x == 0);
            squares += x * x;
            Reals last_bit = x - (Reals)((Bits)x & ((Bits)x - 1));
            quanta = unsigned_min(quanta, (Bits)last_bit | is_zero, 4);
            support = (Bits)((U64)support << 1) | (~is_zero & 1);
        }
        panel->supports[word][v] = support;
    }
    Reals norms = square_root(squares);
    if (block->compensated)
        norms = 2 * (Reals)((Bits)norms & exponent);
    if (is_wide_integer(dtype)) // widening may have rounded them
        norms = blend_reals((Bits)(norms >= 0x1p53), splat_real(INFINITY), norms);
    panel->norms[v] = norms;
    panel->quanta[v] = quanta & exponent;
}

static void pack(const Block *block, Lines lines, Slab slab) {
    (slab.by_line ? pack_by_line : pack_by_step)(block, lines, slab);
    for (int i = 0; i < panels_in(lines); i++)
        for (int v = 0; v < PANEL_VECTORS; v++)
            measure_lines(block, (LinePanel *)lines.panels + i, v, slab.dtype);
}

typedef struct {
    const LinePanel *rows, *columns;
    Square *square;
    int row, vector; // of its corner
} Patch;

INLINE Reals scale_at(Patch patch, int row, int vector) {
    Bits common = NO_LANES;
    UNROLLED_FOR (int word = 0; word < SUPPORT_WORDS; word++)
        common |= ((const long long *)patch.rows->supports[word])[row] &
                  patch.columns->supports[word][vector];
    return keep_where(common != 0,
                      splat_line(patch.rows->norms, row) * patch.columns->norms[vector]);
}

#define FOR_EACH_PART(r, v, vectors)              \
    UNROLLED_FOR (int r = 0; r < PATCH_ROWS; r++) \
        UNROLLED_FOR (int v = 0; v < (vectors); v++)

INLINE void multiply_plainly(Patch patch, int depth) {
    Reals sums[PATCH_ROWS][PATCH_VECTORS] = {0};
#pragma GCC unroll 2
    for (ptrdiff_t step = 0; step < depth; step++)
        FOR_EACH_PART (r, v, PATCH_VECTORS)
            sums[r][v] = multiply_add(splat_line(patch.rows->steps[step], patch.row + r),
                                      patch.columns->steps[step][patch.vector + v], sums[r][v]);
    FOR_EACH_PART (r, v, PATCH_VECTORS) {
        int row = patch.row + r, vector = patch.vector + v;
        patch.square->high[row][vector] += sums[r][v];
        patch.square->scale[row][vector] += scale_at(patch, row, vector);
    }
}

// Its patch is one vector wide, since each sum takes two registers.
INLINE void multiply_compensated(Patch patch, int depth) {
    Reals high[PATCH_ROWS], low[PATCH_ROWS] = {0};
    UNROLLED_FOR (int r = 0; r < PATCH_ROWS; r++)
        high[r] = 4 * scale_at(patch, patch.row + r, patch.vector);
    for (ptrdiff_t step = 0; step < depth; step++) {
        UNROLLED_FOR (int r = 0; r < PATCH_ROWS; r++) {
            Reals a = splat_line(patch.rows->steps[step], patch.row + r), before = high[r];
            Reals b = patch.columns->steps[step][patch.vector];
            high[r] = multiply_add(a, b, before);
            low[r] += product_residual(a, b, before - high[r]);
        }
    }
    UNROLLED_FOR (int r = 0; r < PATCH_ROWS; r++) {
        int row = patch.row + r, vector = patch.vector;
        Reals scale = scale_at(patch, row, vector);
        Ball sum = two_sum(patch.square->high[row][vector], high[r] - 4 * scale);
        patch.square->high[row][vector] = sum.high;
        patch.square->low[row][vector] += sum.low + low[r];
        patch.square->scale[row][vector] += scale;
    }
}

INLINE Patch square_at(const Block *block, int i, int j) {
    return (Patch){(LinePanel *)block->rows.panels + i, (LinePanel *)block->columns.panels + j,
                   (Square *)block->squares + i * panels_in(block->columns) + j};
}

INLINE void multiply_panels(const Block *block, int i, int j, bool compensated) {
    Patch patch = square_at(block, i, j);
    int rows = lines_in(block->rows, i), columns = lines_in(block->columns, j);
    if (block->start == 0)
        memset(patch.square, 0, compensated ? sizeof(Square) : offsetof(Square, low));
    for (patch.row = 0; patch.row < rows; patch.row += PATCH_ROWS) {
        for (patch.vector = 0; patch.vector * REAL_LANES < columns;
             patch.vector += compensated ? 1 : PATCH_VECTORS) {
            if (compensated)
                multiply_compensated(patch, block->depth);
            else
                multiply_plainly(patch, block->depth);
        }
    }
}

static void multiply(const Block *block) {
    for (int i = 0; i < panels_in(block->rows); i++) {
        for (int j = 0; j < panels_in(block->columns); j++) {
            if (block->compensated)
                multiply_panels(block, i, j, true);
            else
                multiply_panels(block, i, j, false);
        }
    }
}

// Turns the sums into balls, with each radius in place of its scale.
static void enclose_sums(const Block *block, Patch patch, int rows) {
    double roundings = block->start == 0 ? block->depth + 3
                                         : SLAB_DEPTH + 3 + (double)block->start / SLAB_DEPTH; // D
    double share = block->compensated ? 5 * roundings * 0x1p-53 : 1; // B / S
    Square *square = patch.square;
    for (int row = 0; row < rows; row++) {
        for (int v = 0; v < PANEL_VECTORS; v++) {
            Reals terms = share * square->scale[row][v];
            Reals quantum = splat_line(patch.rows->quanta, row) * (Reals)patch.columns->quanta[v];
            Reals radius =
                keep_where(~(Bits)(terms <= 0x1p52 * quantum), roundings * 0x1p-53 * terms);
            Bits is_tame = (Bits)(square->scale[row][v] < 0x1p899);
            square->high[row][v] = keep_where(is_tame, square->high[row][v]);
            square->scale[row][v] = blend_reals(is_tame, radius, splat_real(INFINITY));
        }
    }
}

static int finish(const Block *block, const Matmul *matmul, char *results, ptrdiff_t pitch,
                  BlockIndex *undecided) {
    static const double NO_LOW_PARTS[SQUARE_LENGTH];
    Output rounded = {.dtype = matmul->output.dtype, .data = (char *)block->staging};
    ptrdiff_t size = dtype_size(rounded.dtype);
    int count = 0;
    for (int i = 0; i < panels_in(block->rows); i++) {
        for (int j = 0; j < panels_in(block->columns); j++) {
            Patch patch = square_at(block, i, j);
            int rows = lines_in(block->rows, i), columns = lines_in(block->columns, j);
            Balls balls = {(double *)patch.square->high,
                           block->compensated ? (double *)patch.square->low
                                              : (double *)NO_LOW_PARTS,
                           (double *)patch.square->scale};
            enclose_sums(block, patch, rows);
            bool any = PER_ISA(round_balls)(balls, rows * PANEL_LINES, &rounded, matmul->wrap);
            for (int r = 0, row = i * PANEL_LINES; r < rows; r++, row++) {
                memcpy(results + row * pitch + j * PANEL_LINES * size,
                       rounded.data + r * PANEL_LINES * size, columns * size);
                for (int c = 0; any && c < columns; c++)
                    if (balls.radius[r * PANEL_LINES + c] != 0)
                        undecided[count++] = (BlockIndex){row, j * PANEL_LINES + c};
            }
        }
    }
    return count;
}

const MatmulKernels PER_ISA(matmul_kernels) = {
    PANEL_LINES, sizeof(LinePanel), sizeof(Square), pack, multiply, finish,
};
