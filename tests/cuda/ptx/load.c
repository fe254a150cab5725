// Reads the text of a module. Checking its grammar and types is left to ptxas.
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

enum { MAX_FAMILIES = 1024, MAX_SHARED_BYTES = 48 << 10 };

const char *const SPACE_NAMES[SPACE_COUNT] = {"generic", "global", "shared", "local", "param"};

typedef char Token[MAX_NAME];

// A label and its instruction; or registers such as %r<9>, and the first one's number.
typedef struct {
    Token name;
    int number, count;
} Name;

typedef struct {
    PtxKernel *kernel;
    const char *next;
    int line;
    Token token;
    bool opens_brace; // one came just before the token
    Name families[MAX_FAMILIES];
    Name *labels, *branches;
    int family_count, label_count, branch_count;
    char *error;
} Reader;

bool complain(char *error, const char *format, ...) {
    va_list values;
    va_start(values, format);
    (void)vsnprintf(error, PTX_ERROR_BYTES, format, values);
    va_end(values);
    return false;
}

void *needed(void *memory) {
    if (!memory)
        abort();
    return memory;
}

static bool refuse(const Reader *reader, const char *what, const char *token) {
    return complain(reader->error, "line %d: unknown %s `%s`", reader->line, what, token);
}

static bool is(const char *token, const char *word) {
    return strcmp(token, word) == 0;
}

// A word or a semicolon, and empty at the end. Other punctuation only separates them.
static const char *read_token(Reader *reader) {
    static const char SEPARATORS[] = "; \t\n,()[]{}<>";
    reader->opens_brace = false;
    for (;; reader->next++) {
        if (strncmp(reader->next, "//", 2) == 0)
            reader->next += strcspn(reader->next, "\n");
        if (!*reader->next || !strchr(SEPARATORS + 1, *reader->next))
            break;
        reader->line += *reader->next == '\n';
        reader->opens_brace |= *reader->next == '{';
    }
    size_t length = *reader->next == ';' ? 1 : strcspn(reader->next, SEPARATORS);
    length = length < MAX_NAME ? length : MAX_NAME - 1;
    memcpy(reader->token, reader->next, length);
    reader->token[length] = 0;
    reader->next += length;
    return reader->token;
}

static int read_number(Reader *reader) {
    return (int)strtol(read_token(reader), NULL, 10);
}

// Removes a prefix if it is there, and the dot after it.
static bool take(const char **text, const char *prefix) {
    size_t length = strlen(prefix);
    bool found = strncmp(*text, prefix, length) == 0 && (*text)[length] == '.';
    *text += found ? length + 1 : 0;
    return found;
}

static Space take_space(const char **text) {
    for (Space space = GLOBAL; space < SPACE_COUNT; space++)
        if (take(text, SPACE_NAMES[space]))
            return space;
    return GENERIC;
}

// Of a type such as u32, and 0 for any other word.
static int bytes_of(const char *type) {
    char *end;
    long bits = *type && strchr("busf", *type) ? strtol(type + 1, &end, 10) : 0;
    return bits && !*end ? (int)bits / 8 : 0;
}

static void set_name(Token target, const char *name) {
    (void)snprintf(target, MAX_NAME, "%s", name);
}

static bool read_variable(Reader *reader, Space space) {
    PtxKernel *kernel = reader->kernel;
    int alignment = 0;
    if (is(read_token(reader), ".align")) {
        alignment = read_number(reader);
        read_token(reader);
    }
    int bytes = bytes_of(reader->token + 1);
    if (bytes == 0 || kernel->variable_count == MAX_VARIABLES)
        return refuse(reader, "variable of type", reader->token);
    Variable *variable = &kernel->variables[kernel->variable_count++];
    // It is aligned no better than it asks.
    *variable = (Variable){.space = space,
                           .address = ((uint64_t)kernel->variable_count << VARIABLE_SHIFT) +
                                      (alignment ? alignment : bytes)};
    set_name(variable->name, read_token(reader));
    variable->bytes = (uint64_t)bytes * (*reader->next == '[' ? read_number(reader) : 1);
    variable->place =
        space == PARAM ? (uint64_t)kernel->parameter_count++ : kernel->space_bytes[space];
    kernel->space_bytes[space] += variable->bytes;
    return kernel->space_bytes[SHARED] <= MAX_SHARED_BYTES ||
           complain(reader->error, "the kernel declares more than 48 KiB of shared memory");
}

static bool read_registers(Reader *reader) {
    read_token(reader); // their type
    while (*read_token(reader) && !is(reader->token, ";")) {
        if (reader->family_count == MAX_FAMILIES)
            return complain(reader->error, "the kernel declares registers too often");
        Name *family = &reader->families[reader->family_count++];
        set_name(family->name, reader->token);
        family->number = reader->kernel->register_count;
        family->count = *reader->next == '<' ? read_number(reader) : 0;
        reader->kernel->register_count += family->count ? family->count : 1;
    }
    return true;
}

static Operand constant(PtxKernel *kernel, uint64_t value) {
    int i = 0;
    while (i < kernel->constant_count && kernel->constants[i][0] != value)
        i++;
    if (i == kernel->constant_count) {
        kernel->constants = needed(realloc(kernel->constants, (i + 1) * sizeof(Row)));
        kernel->constant_count++;
        FOR_EACH_LANE (lane)
            kernel->constants[i][lane] = value;
    }
    return ~i;
}

static bool find_register(const Reader *reader, const char *word, Operand *operand) {
    static const char *const SPECIAL[] = {"%tid", "%ntid", "%ctaid", "%nctaid"};
    for (int i = 0; i < SPECIAL_REGISTERS / 3; i++) {
        if (take(&word, SPECIAL[i])) {
            *operand = 3 * i + *word - 'x';
            return is(word, "x") || is(word, "y") || is(word, "z");
        }
    }
    for (const Name *family = reader->families + reader->family_count;
         family-- > reader->families;) {
        size_t length = strlen(family->name);
        if (strncmp(word, family->name, length) == 0 &&
            (family->count ? isdigit(word[length]) : !word[length])) {
            long index = strtol(word + length, NULL, 10);
            *operand = family->number + (int)index;
            return index == 0 || index < family->count;
        }
    }
    return false;
}

static bool find_operand(Reader *reader, const char *word, Operand *operand) {
    PtxKernel *kernel = reader->kernel;
    if (isdigit(*word) || *word == '-') {
        char *end;
        bool is_float = strncmp(word, "0f", 2) == 0;
        *operand = constant(kernel, strtoull(word + (is_float ? 2 : 0), &end, is_float ? 16 : 0));
        return !*end || refuse(reader, "number", word);
    }
    for (int i = 0; i < kernel->variable_count; i++) {
        if (is(word, kernel->variables[i].name)) {
            *operand = constant(kernel, kernel->variables[i].address);
            return true;
        }
    }
    return find_register(reader, word, operand) || refuse(reader, "operand", word);
}

// ld, st and atom, from after the first dot.
static bool decode_access(Instruction *instruction, const char *name) {
    instruction->space = take_space(&name);
    if (instruction->kind == LOAD && instruction->space == GLOBAL)
        take(&name, "nc");
    instruction->count = take(&name, "v2") ? 2 : take(&name, "v4") ? 4 : 1;
    if (instruction->kind == ATOMIC) {
        instruction->operation = find_operation(name);
        if (!instruction->operation)
            return false;
        name = strrchr(name, '.') + 1;
    }
    instruction->bytes = bytes_of(name);
    instruction->is_signed = *name == 's';
    return instruction->bytes > 0;
}

static Kind take_kind(const char **name) {
    if (is(*name, "bra") || is(*name, "bra.uni"))
        return BRANCH;
    if (is(*name, "bar.sync"))
        return BARRIER;
    if (is(*name, "ret"))
        return RETURN;
    return take(name, "ld")     ? LOAD
           : take(name, "st")   ? STORE
           : take(name, "atom") ? ATOMIC
                                : COMPUTE;
}

static bool decode(PtxKernel *kernel, Instruction *instruction, const char *name) {
    if (take(&name, "cvta")) {
        bool leaves_generic = take(&name, "to");
        uint64_t window = take_space(&name) == GLOBAL ? 0 : VARIABLE_WINDOW;
        instruction->operands[2] = constant(kernel, leaves_generic ? -window : window);
        instruction->operation = find_operation("add.u64");
        return is(name, "u64");
    }
    instruction->kind = take_kind(&name);
    if (instruction->kind == COMPUTE)
        return (instruction->operation = find_operation(name)) != NULL;
    return instruction->kind > ATOMIC || decode_access(instruction, name);
}

// `mov {low, high}, whole` becomes a move and a shift.
static void unpack(PtxKernel *kernel, Instruction *move, int bits) {
    Instruction *shift = &kernel->instructions[kernel->instruction_count++];
    *shift = *move;
    shift->operation = find_operation(bits == 64 ? "shr.u64" : "shr.u32");
    shift->operands[0] = move->operands[1];
    shift->operands[1] = move->operands[1] = move->operands[2];
    shift->operands[2] = constant(kernel, bits / 2);
}

static bool read_instruction(Reader *reader) {
    PtxKernel *kernel = reader->kernel;
    Instruction *instruction = &kernel->instructions[kernel->instruction_count++];
    instruction->line = reader->line;
    if (*reader->token == '@') {
        instruction->is_negated = reader->token[1] == '!';
        if (!find_operand(reader, reader->token + 1 + instruction->is_negated, &instruction->guard))
            return false;
        read_token(reader);
    }
    Token name;
    set_name(name, reader->token);
    if (!decode(kernel, instruction, name))
        return refuse(reader, "instruction", name);
    if (instruction->kind == BRANCH) {
        Name *branch = &reader->branches[reader->branch_count++];
        set_name(branch->name, read_token(reader));
        branch->number = kernel->instruction_count - 1;
    }
    bool unpacks = false;
    for (int i = 0; !is(read_token(reader), ";"); i++) {
        bool is_vector = reader->opens_brace && instruction->kind == COMPUTE;
        if (i == MAX_OPERANDS || (is_vector && i > 0))
            return refuse(reader, "form of", name);
        unpacks |= is_vector;
        char *plus = strchr(reader->token, '+');
        if (plus) {
            *plus = 0;
            instruction->offset = strtoll(plus + 1, NULL, 10);
        }
        if (!find_operand(reader, reader->token, &instruction->operands[i]))
            return false;
    }
    if (unpacks)
        unpack(kernel, instruction, is(name, "mov.b64") ? 64 : 32);
    return true;
}

static bool read_directive(Reader *reader) {
    PtxKernel *kernel = reader->kernel;
    const char *name = reader->token + 1;
    for (Space space = SHARED; space < SPACE_COUNT; space++)
        if (is(name, SPACE_NAMES[space]))
            return read_variable(reader, space);
    if (is(name, "reg"))
        return read_registers(reader);
    if (is(name, "entry") && !*kernel->name) {
        set_name(kernel->name, read_token(reader));
    } else if (is(name, "reqntid")) {
        for (int axis = 0; axis < 3; axis++)
            kernel->block[axis] = read_number(reader);
    } else if (is(name, "version") || is(name, "target") || is(name, "address_size") ||
               is(name, "minnctapersm") || is(name, "pragma")) {
        read_token(reader);
    } else if (!is(name, "visible")) {
        return refuse(reader, "directive", reader->token);
    }
    return true;
}

static bool link_branches(const Reader *reader) {
    const Name *labels = reader->labels, *end = labels + reader->label_count;
    for (int i = 0; i < reader->branch_count; i++) {
        const Name *branch = &reader->branches[i], *label = labels;
        while (label < end && !is(label->name, branch->name))
            label++;
        if (label == end)
            return complain(reader->error, "unknown label `%s`", branch->name);
        reader->kernel->instructions[branch->number].offset = label->number;
    }
    return true;
}

static bool read_module(Reader *reader) {
    PtxKernel *kernel = reader->kernel;
    while (*read_token(reader)) {
        char *last = reader->token + strlen(reader->token) - 1;
        if (*last == ':') {
            *last = 0;
            Name *label = &reader->labels[reader->label_count++];
            set_name(label->name, reader->token);
            label->number = kernel->instruction_count;
        } else if (*last != ';' &&
                   !(*reader->token == '.' ? read_directive(reader) : read_instruction(reader))) {
            return false;
        }
    }
    kernel->instructions[kernel->instruction_count++].kind = RETURN;
    return *kernel->name ? link_branches(reader) : complain(reader->error, "there is no kernel");
}

PtxKernel *ptx_load(const char *text, char error[PTX_ERROR_BYTES]) {
    size_t statements = 1;
    for (const char *c = text; *c; c++)
        statements += *c == ';' || *c == ':';
    PtxKernel *kernel = needed(calloc(1, sizeof *kernel));
    kernel->register_count = SPECIAL_REGISTERS;
    kernel->instructions = needed(calloc(2 * statements, sizeof(Instruction)));
    Reader reader = {.kernel = kernel,
                     .next = text,
                     .line = 1,
                     .labels = needed(calloc(statements, sizeof(Name))),
                     .branches = needed(calloc(statements, sizeof(Name))),
                     .error = error};
    bool is_read = read_module(&reader);
    free(reader.labels);
    free(reader.branches);
    if (!is_read)
        ptx_unload(kernel);
    return is_read ? kernel : NULL;
}

void ptx_unload(PtxKernel *kernel) {
    free(kernel->instructions);
    free(kernel->constants);
    free(kernel);
}

const char *ptx_name(const PtxKernel *kernel) {
    return kernel->name;
}

size_t ptx_parameter_bytes(const PtxKernel *kernel, int index) {
    for (int i = 0; i < kernel->variable_count; i++)
        if (kernel->variables[i].space == PARAM && (int)kernel->variables[i].place == index)
            return kernel->variables[i].bytes;
    return 0;
}
