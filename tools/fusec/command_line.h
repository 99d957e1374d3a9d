// The commands and their flags: reading a command line, and describing one.
#pragma once

#include "support/text.h"
#include "support/vec.h"

// The flags are in the order in which --help lists them.
typedef enum {
    FLAG_FN,
    FLAG_FUNCTIONS,
    FLAG_INPUTS,
    FLAG_OUTPUT,
    FLAG_OUTPUT_FILE,
    FLAG_OUTPUT_FOLDER,
    FLAG_DIM,
    FLAG_MAX,
    FLAG_CAST,
    FLAG_WEIGHTS,
    FLAG_KEEP_STATE,
    FLAG_PREFIX,
    FLAG_QUANTIZE,
    FLAG_GRAD,
    FLAG_WRT,
    FLAG_COTANGENT,
    FLAG_CHECKPOINT,
    FLAG_CHECK_FINITE,
    FLAG_TO,
    FLAG_PASS,
    FLAG_DEVICE,
    FLAG_THREADS,
    FLAG_POOL_THREADS,
    FLAG_GPU,
    FLAG_RECURRENCE,
    FLAG_WITHOUT,
    FLAG_TENSOR_CORES,
    FLAG_CONVOLUTION,
    FLAG_WORKSPACE_LIMIT,
    FLAG_TARGET,
    FLAG_CPU,
    FLAG_ARCH,
    FLAG_DEPFILE,
    FLAG_JSON,
    FLAG_HELP,
} Flag;
enum { FLAG_COUNT = FLAG_HELP + 1 };

#define FLAG_BIT(NAME) (1ULL << FLAG_##NAME)

typedef VEC(const char *) Words;
typedef struct Cli Cli;

typedef enum {
    OPERANDS_NONE,
    OPERANDS_ONE,
    OPERANDS_CALL, // a file, or none, and any number of NAME=VALUE
} Operands;

typedef struct {
    const char *name;
    const char *synopsis; // what follows the name, without the optional flags
    const char *summary;
    Operands operands;
    uint64_t flags; // those that it takes; all take --help
    void (*run)(Cli *cli);
    void (*more_help)(Text *text); // or NULL
} Command;

typedef struct {
    const Command *command;
    const char *operand;     // or NULL
    Words assignments;       // each NAME=VALUE
    Words flags[FLAG_COUNT]; // the value of each use of each flag
} CommandLine;

// Fills in cli->line, whose command is set, from the words that follow the command's name.
void command_line_parse(Cli *cli, char **words, int count);

void command_print_help(Text *text, const Command *command);
void command_print_value_help(Text *text);

// The value of a flag's last use, or NULL.
const char *flag_value(const Cli *cli, Flag flag);

// Gives the position of that value among the flag's choices. The default is the first.
int flag_choice(Cli *cli, Flag flag);

// Gives that value as a count of 1 or more, or 0 if the flag is not used.
int flag_count(Cli *cli, Flag flag);
// Does the same for a flag whose value may also be 0.
int flag_number(Cli *cli, Flag flag);

int words_find(Words words, const char *word); // -1 if it is not there

// "; did you mean 'x'?" if one of the known words is near, or else a list of them all.
const char *words_hint(Job *job, Words known, const char *word);
