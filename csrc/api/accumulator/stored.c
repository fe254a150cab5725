// The stored form of an accumulator, version 1. docs/formats.md describes it.
#include "api/accumulator/accumulator.h"

enum { VERSION = 1 };
enum { HAS_CHANNELS = 1, HAS_SKETCH = 2, HAS_STATES = 4 };

static const char MAGIC[8] = {'\x89', 'T', 'S', 'A', 'C', 'C', '\r', '\n'};

typedef struct __attribute__((packed)) {
    char magic[8];
    uint32_t version;
    uint64_t length;   // of the body
    uint32_t checksum; // of the fields above
} Envelope;

typedef struct __attribute__((packed)) {
    uint8_t flags;
    int8_t channel_axis;
    uint8_t dtype, count_bytes;
    uint32_t channels, blocks;
} Header;

// zlib's CRC-32, 16 bytes at a time. Table k gives the effect of a byte that k others follow.
static uint32_t crc_tables[16][256];

__attribute__((constructor)) static void fill_crc_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++)
        for (uint32_t crc = byte, bit = 0; bit < 16 * 8; bit++)
            crc_tables[bit / 8][byte] = crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
}

static uint32_t checksum(const void *data, size_t size) {
    const uint8_t *bytes = data;
    uint32_t crc = UINT32_MAX;
    for (; size >= 16; bytes += 16, size -= 16) {
        // Bytes are taken partly from memory and partly from words, to share the work among units.
        uint64_t word = load_element((const char *)bytes, 8) ^ crc;
        crc = 0;
        UNROLLED_FOR (int i = 15; i >= 0; i--)
            crc ^= crc_tables[15 - i][i < 8 ? (uint8_t)(word >> 8 * i) : bytes[i]];
    }
    for (; size > 0; size--)
        crc = crc >> 8 ^ crc_tables[0][(crc ^ *bytes++) & 0xff];
    return ~crc;
}

static int64_t greatest_size(const Totals *totals) {
    StateShape shape = state_shape(totals->dtype);
    int64_t size = 0;
    for (int64_t i = 0; i < totals->channels; i++)
        size = larger(size, state_at(totals->states, &shape, i)->tally.size);
    return size;
}

// Writes a block's rows that are not all zeros, or with no target only measures them. Returns the
// bytes, which are 0 if there is no such row.
static size_t write_block(char *target, const Sketch *sketch, int key, int width) {
    int64_t all_rows = sketch_block(sketch, key) ? block_length(sketch, key) / PAGE_BINS : 0,
            rows = 0;
    for (int64_t row = 0; row < all_rows; row++) {
        if (!has_counts(sketch, key, row * PAGE_BINS, PAGE_BINS))
            continue;
        if (target)
            store_element(target + 8 + 4 * rows, row, 4);
        rows++;
    }
    if (target && rows > 0) {
        store_element(target, key | (uint64_t)rows << 32, 8);
        char *counts = target + 8 + 4 * rows;
        for (int64_t i = 0; i < rows; i++, counts += PAGE_BINS * width) {
            int64_t first = (int64_t)load_element(target + 8 + 4 * i, 4) * PAGE_BINS;
            if (width == count_bytes(sketch))
                memcpy(counts, (const char *)sketch->blocks[key] + first * width,
                       PAGE_BINS * width);
            else
                for (int bin = 0; bin < PAGE_BINS; bin++)
                    store_element(counts + bin * width, count_at(sketch, key, first + bin), width);
        }
    }
    return rows > 0 ? 8 + rows * (4 + PAGE_BINS * width) : 0;
}

// The same for the whole body.
static size_t write_body(char *body, const Accumulator *accumulator) {
    AccumulatorOptions options = accumulator->options;
    const Totals *totals = &accumulator->totals;
    Header header = {options.has_channels * HAS_CHANNELS | options.has_sketch * HAS_SKETCH,
                     (int8_t)options.channel_axis};
    size_t size = sizeof header;
    if (accumulator->has_begun) {
        header =
            (Header){header.flags | HAS_STATES, header.channel_axis, totals->coded ?: totals->dtype,
                     greatest_size(totals) > UINT32_MAX ? 8 : 4, totals->channels};
        size += totals->channels * state_shape(totals->dtype).bytes;
        if (body)
            memcpy(body + sizeof header, totals->states, size - sizeof header);
        for (int key = 0; totals->sketch.blocks && key < sketch_keys(&totals->sketch); key++) {
            size_t bytes =
                write_block(body ? body + size : NULL, &totals->sketch, key, header.count_bytes);
            header.blocks += bytes > 0;
            size += bytes;
        }
    }
    if (body)
        memcpy(body, &header, sizeof header);
    return size;
}

void *ts_accumulator_save(Accumulator *accumulator, void *(*allocate)(size_t), size_t *size,
                          Fault *fault) {
    HOLD(held, accumulator, true);
    if (!held)
        return NULL;
    Envelope envelope = {.version = VERSION, .length = write_body(NULL, held)};
    memcpy(envelope.magic, MAGIC, sizeof MAGIC);
    envelope.checksum = checksum(&envelope, offsetof(Envelope, checksum));
    *size = sizeof envelope + envelope.length + 4;
    char *bytes = allocate(*size);
    if (!bytes) {
        stop(fault, STATUS_NO_MEMORY);
        return NULL;
    }
    char *body = bytes + sizeof envelope;
    memcpy(bytes, &envelope, sizeof envelope);
    write_body(body, held);
    store_element(body + envelope.length, checksum(body, envelope.length), 4);
    return bytes;
}

// Reading. Nothing is allocated for a length until the bytes are seen to hold that much.

#define REQUIRE(holds, what) \
    ((holds) || BAD_VALUE("the accumulator's bytes were altered: %s", what))

typedef struct {
    const char *at, *end;
} Reader;

// NULL if the bytes end first.
static const char *take(Reader *reader, uint64_t size, Fault *fault) {
    if (!REQUIRE(size <= (uint64_t)(reader->end - reader->at),
                 "a length in them reaches past their end"))
        return NULL;
    reader->at += size;
    return reader->at - size;
}

static bool open_envelope(const char *bytes, size_t size, Reader *body, Fault *fault) {
    Envelope envelope;
    if (size > 0 && memcmp(bytes, MAGIC, size < sizeof MAGIC ? size : sizeof MAGIC) != 0)
        return BAD_VALUE("the bytes are not an accumulator's, or their signature was altered");
    if (size < sizeof envelope)
        return BAD_VALUE("the accumulator's bytes were cut short, to %zu", size);
    memcpy(&envelope, bytes, sizeof envelope);
    bool intact = checksum(bytes, offsetof(Envelope, checksum)) == envelope.checksum;
    if (envelope.version > VERSION)
        return BAD_VALUE("the accumulator has format version %u, which is newer than this "
                         "tensorstats can read (%d); upgrade it%s",
                         envelope.version, VERSION,
                         intact ? "" : ", unless the bytes were altered");
    if (!REQUIRE(intact && envelope.version > 0, "the checksum of their length does not match"))
        return false;
    size_t whole =
        sizeof envelope + (envelope.length < INT64_MAX ? envelope.length : INT64_MAX) + 4;
    if (size < whole)
        return BAD_VALUE("the accumulator's bytes were cut short, to %zu of %zu", size, whole);
    if (size > whole)
        return BAD_VALUE("the accumulator's bytes were altered: %zu more follow their end",
                         size - whole);
    *body = (Reader){bytes + sizeof envelope, bytes + size - 4};
    return REQUIRE(checksum(body->at, envelope.length) == load_element(body->end, 4),
                   "the checksum does not match");
}

static bool is_element(uint64_t bits, DType dtype) {
    return bits <= 2 * sign_bit(dtype) - 1 && is_finite(bits, dtype);
}

static bool check_tally(const Tally *tally, DType dtype, Fault *fault) {
    const int64_t counts[] = {tally->size, tally->nan_count, tally->posinf_count,
                              tally->neginf_count, tally->nonzero_count};
    bool in_range = true;
    for (int i = 0; i < LENGTH(counts); i++)
        in_range &= counts[i] >= 0 && counts[i] <= MAX_ELEMENTS;
    return REQUIRE(in_range && tally->nonzero_count <= finite_count(tally), "counts disagree") &&
           REQUIRE(is_element(tally->least, dtype) && is_element(tally->greatest, dtype),
                   "an extreme is no finite element");
}

// Whether a count of a block stands for finite elements, as all do but some of those by pattern.
static bool counts_finite(const Sketch *sketch, int key, int64_t index) {
    return sketch->has_channels || dtype_size(key) > 2 || is_finite(pattern_at(index, key), key);
}

static bool is_row_of(const Sketch *sketch, int key, int64_t row) {
    return row < block_length(sketch, key) / PAGE_BINS &&
           (sketch->has_channels || row < FINITE_PAGES);
}

// Goes through a block's rows. A first pass checks them and takes their counts from `unaccounted`,
// each channel's finite elements. A second, without that, stores them.
static bool read_rows(Reader *reader, Sketch *sketch, int key, int64_t rows, int width,
                      int64_t *unaccounted, Fault *fault) {
    const char *places = take(reader, rows * (4 + PAGE_BINS * width), fault);
    for (int64_t i = 0, previous = -1; places && i < rows; i++) {
        int64_t row = (int64_t)load_element(places + 4 * i, 4), total = 0;
        if (!REQUIRE(row > previous && is_row_of(sketch, key, row),
                     "a block's rows are out of order"))
            return false;
        previous = row;
        for (int bin = 0; bin < PAGE_BINS; bin++) {
            uint64_t count = load_element(places + 4 * rows + (i * PAGE_BINS + bin) * width, width);
            if (!REQUIRE(count <= MAX_ELEMENTS, "there is no such count"))
                return false;
            if (!unaccounted)
                add_count(sketch, key, row * PAGE_BINS + bin, (int64_t)count);
            else if (counts_finite(sketch, key, row * PAGE_BINS + bin))
                total += (int64_t)count;
        }
        int64_t *left = unaccounted ? &unaccounted[sketch->has_channels ? row : 0] : &total;
        *left -= total;
        if (!REQUIRE(*left >= 0, "counts disagree"))
            return false;
    }
    return places;
}

static bool read_blocks(Reader *reader, Header header, Sketch *sketch, bool wanted[MAX_PAGES],
                        int64_t *unaccounted, Fault *fault) {
    for (int64_t i = 0, previous = -1; i < header.blocks; i++) {
        const char *words = take(reader, 8, fault);
        if (!words)
            return false;
        int64_t key = (int64_t)load_element(words, 4), rows = (int64_t)load_element(words + 4, 4);
        if (!REQUIRE(key > previous &&
                         key < (sketch->has_channels ? FINITE_PAGES : NATIVE_DTYPE_COUNT) &&
                         rows > 0,
                     "their blocks are out of order") ||
            !read_rows(reader, sketch, (int)key, rows, header.count_bytes, unaccounted, fault))
            return false;
        wanted[previous = key] = true;
    }
    return true;
}

static bool read_totals(Reader *reader, Header header, Totals *totals, Fault *fault) {
    bool has_channels = header.flags & HAS_CHANNELS, has_sketch = header.flags & HAS_SKETCH;
    if (!REQUIRE(header.dtype < DTYPE_COUNT &&
                     (header.count_bytes == 4 || header.count_bytes == 8) &&
                     (has_channels || header.channels == 1),
                 "their header makes no sense"))
        return false;
    StateShape shape = state_shape(widened_dtype(header.dtype));
    const char *states = take(reader, header.channels * shape.bytes, fault);
    AUTO_FREE int64_t *unaccounted =
        states ? allocate_zeros(header.channels, sizeof(int64_t), fault) : NULL;
    if (!unaccounted || !start_totals(totals, has_channels, header.channels, header.dtype, fault))
        return false;
    memcpy(totals->states, states, header.channels * shape.bytes);
    for (int64_t i = 0; i < header.channels; i++) {
        const Tally *tally = &state_at(totals->states, &shape, i)->tally;
        if (!check_tally(tally, shape.dtype, fault))
            return false;
        unaccounted[i] = finite_count(tally);
    }
    totals->length = greatest_size(totals);
    if (!has_sketch)
        return true;
    bool wanted[MAX_PAGES] = {0};
    Reader again = *reader;
    if (!read_blocks(reader, header, &totals->sketch, wanted, unaccounted, fault))
        return false;
    for (int64_t i = 0; i < header.channels; i++)
        if (!REQUIRE(unaccounted[i] == 0, "counts disagree"))
            return false;
    return sketch_reserve(&totals->sketch, wanted, totals->length, fault) &&
           read_blocks(&again, header, &totals->sketch, wanted, NULL, fault);
}

Accumulator *ts_accumulator_load(const void *bytes, size_t size, Fault *fault) {
    Reader reader = {0};
    Header header;
    const char *start =
        open_envelope(bytes, size, &reader, fault) ? take(&reader, sizeof header, fault) : NULL;
    if (!start)
        return NULL;
    memcpy(&header, start, sizeof header);
    if (!REQUIRE(header.flags < 8 && header.channel_axis >= -MAX_DIMS &&
                     header.channel_axis < MAX_DIMS,
                 "their header makes no sense"))
        return NULL;
    Accumulator *accumulator =
        ts_accumulator_new((AccumulatorOptions){header.flags & HAS_CHANNELS, header.channel_axis,
                                                header.flags & HAS_SKETCH},
                           fault);
    if (!accumulator)
        return NULL;
    accumulator->has_begun = header.flags & HAS_STATES;
    if ((!accumulator->has_begun || read_totals(&reader, header, &accumulator->totals, fault)) &&
        REQUIRE(reader.at == reader.end, "their lengths disagree"))
        return accumulator;
    ts_accumulator_free(accumulator);
    return NULL;
}
