// Merges the totals of a workgroup's threads in shared memory, so that it writes one record for
// each of its outputs.
//
// Shared memory has room for SLOTS records. The slots in use are dealt to the workgroup's outputs
// in turn, and so are an output's to its threads, so that neighbours seldom wait for the same word.
// They add with atomics, whose order cannot change an integer total.
//
// When outputs are short, the slots go unused, and each thread adds to a record of its own.

shared uint slot_words[RECORD_WORDS * SLOTS];

// This thread's.
uint slot;
Record own_record;

#define SLOT_WORD(word, slot) slot_words[(word) * SLOTS + (slot)]

// The record that this thread helps to load and store. It may be of another output than its share.
bool find_group_record(out Record record) {
    uint index =
        gl_WorkGroupID.x * walk.group_outputs + (gl_LocalInvocationID.x & walk.group_outputs - 1);
    record = record_of(walk.area, locate_output(index).place.x, gl_WorkGroupID.y);
    return index < walk.outputs;
}

// An output's first slot starts from what earlier boxes left in the record. A barrier must follow.
void open_slots(Share share) {
    own_record = record_of(walk.area, share.output_index, share.part);
    if (walk.slots == 0)
        return;
    Record record;
    uint target = gl_LocalInvocationID.x & walk.slots - 1;
    bool resumes = find_group_record(record) && target < walk.group_outputs;
    uint first_kept = pick(resumes && walk.is_first_box == 0, RECORD_COUNTS, RECORD_WORDS);
    for (uint word = quotient(gl_LocalInvocationID.x, walk.slots); word < RECORD_WORDS;
         word += quotient(gl_WorkGroupSize.x, walk.slots))
        SLOT_WORD(word, target) = word >= first_kept ? read_word(record, word) : 0;
    uint group_output = quotient(gl_LocalInvocationID.x, walk.lanes) & walk.group_outputs - 1;
    slot = group_output + share.part * walk.group_outputs & walk.slots - 1;
}

// Returns the carry to the next digit.
int add_to_digit(uint word, int amount) {
    int carry;
    if (walk.slots != 0) {
        carry = carry_on_wrapping(int(atomicAdd(SLOT_WORD(word, slot), amount)), amount);
    } else {
        int total = int(read_word(own_record, word)) + amount;
        write_word(own_record, word, residue_of(total));
        carry = carry_of(total);
    }
    return carry;
}

// Adds value * 2^offset to the row of digits that begins at `word`. The value is signed, and under
// 2^62 in magnitude.
void add_to_row(uint word, uint offset, uvec2 value) {
    word += offset / DIGIT_BITS;
    for (uint shift = offset % DIGIT_BITS; value != uvec2(0); shift = 0) {
        int digit = residue_of(int(value.x << shift)), carry = add_to_digit(word++, digit);
        value = subtract(value, widen(digit >> shift));
        value = uvec2(shift_right(value, DIGIT_BITS - shift).x, int(value.y) >> DIGIT_BITS - shift);
        value = add(value, widen(carry));
    }
}

void add_counts() {
    UNROLLED_FOR (uint kind = 0; kind < COUNT_KINDS; kind++) {
        uint word = RECORD_COUNTS + 2 * kind;
        if (counts[kind] != 0 && atomicAdd(SLOT_WORD(word, slot), counts[kind]) > ~counts[kind])
            atomicAdd(SLOT_WORD(word + 1, slot), 1);
    }
}

// There are no 64-bit atomics, so the high words are settled first.
void add_head(uvec4 head) {
    atomicMax(SLOT_WORD(RECORD_HEAD + 1, slot), head.y);
    atomicMax(SLOT_WORD(RECORD_HEAD + 3, slot), head.w);
    if (TYPE_BITS == 64) {
        barrier();
        atomicMax(SLOT_WORD(RECORD_HEAD, slot),
                  SLOT_WORD(RECORD_HEAD + 1, slot) == head.y ? head.x : 0);
        atomicMax(SLOT_WORD(RECORD_HEAD + 2, slot),
                  SLOT_WORD(RECORD_HEAD + 3, slot) == head.w ? head.z : 0);
    }
}

uvec2 slot_pair(uint word, uint slot) {
    return uvec2(SLOT_WORD(word, slot), SLOT_WORD(word + 1, slot));
}

// Adds the thread's counts and extrema, merges each output's slots, and writes its record.
void close_slots(uvec4 head) {
    add_counts();
    if (HAS(WANTS_EXTREMA))
        add_head(head);
    barrier();
    Record record;
    uint pieces = find_group_record(record) ? PIECE_HEAD + 1 + RECORD_WORDS - RECORD_TAIL : 0;
    uint slots = walk.slots, outputs = walk.group_outputs;
    for (uint piece = quotient(gl_LocalInvocationID.x, outputs); piece < pieces;
         piece += quotient(gl_WorkGroupSize.x, outputs)) {
        bool is_head = piece == PIECE_HEAD;
        uvec4 total = is_head && walk.is_first_box == 0 ? read_head(record) : uvec4(0);
        for (uint i = 0; i < slots; i += outputs) {
            uint source = gl_LocalInvocationID.x + i & slots - 1; // neighbours use different banks
            uvec2 pair = slot_pair(pick(is_head, RECORD_HEAD, piece_word(piece)), source);
            uvec4 more = pick(is_head, uvec4(pair, slot_pair(RECORD_HEAD + 2, source)),
                              piece_of(pair, piece));
            total = join_pieces(total, more, piece);
        }
        write_piece(record, piece, total, walk.square_word, RECORD_WORDS);
    }
}
