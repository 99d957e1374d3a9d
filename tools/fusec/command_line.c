#include "support/suggestion.h"
#include "tools/fusec/cli.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    const char *value; // what --help calls it; NULL for a flag that takes none
    const char *help;
    const char *const *choices; // by the enumerators that they stand for; NULL ends them
} FlagInfo;

static const char *const devices[] = {
    [FUSEC_DEVICE_CPU] = "cpu",
    [FUSEC_DEVICE_CUDA] = "cuda",
    [FUSEC_DEVICE_AUTO] = "auto",
    [FUSEC_DEVICE_REF] = "ref",
    NULL,
};

static const char *const recurrences[] = {
    [FUSEC_RECURRENCE_AUTO] = "auto",
    [FUSEC_RECURRENCE_BLOCK] = "block",
    [FUSEC_RECURRENCE_COOPERATIVE] = "cooperative",
    [FUSEC_RECURRENCE_STEPWISE] = "stepwise",
    NULL,
};

static const char *const convolutions[] = {
    [FUSEC_CONVOLUTION_AUTO] = "auto",
    [FUSEC_CONVOLUTION_FASTEST] = "fastest",
    [FUSEC_CONVOLUTION_FFT] = "fft",
    [FUSEC_CONVOLUTION_WINOGRAD] = "winograd",
    NULL,
};

static const char *const casts[] = {"f32", "f16", "bf16", NULL};

static const char *const stages[] = {
    [EMIT_IR] = "ir",     [EMIT_FUSED] = "fused", [EMIT_LOOPS] = "loops",
    [EMIT_LLVM] = "llvm", [EMIT_ASM] = "asm",     [EMIT_CUDA] = "cuda",
    [EMIT_PTX] = "ptx",   [EMIT_DOT] = "dot",     NULL,
};

static const FlagInfo flags[FLAG_COUNT] = {
    [FLAG_FN] = {"--fn", "NAME", "the function; by default the file's one that no other calls",
                 NULL},
    [FLAG_FUNCTIONS] = {"--fn", "NAME",
                        "a function to build; by default the file's one that no other calls", NULL},
    [FLAG_INPUTS] = {"--inputs", "PATH",
                     "arguments by name, from an .npz, a .safetensors, an index or a folder", NULL},
    [FLAG_OUTPUT] = {"-o", "DIR", "write DIR/RESULT.npy instead of printing", NULL},
    [FLAG_OUTPUT_FILE] = {"-o", "X.o", "write this and X.h; it may also end in .a or .so", NULL},
    [FLAG_OUTPUT_FOLDER] = {"-o", "DIR", "write the two files into this folder", NULL},
    [FLAG_DIM] = {"--dim", "NAME=N", "fix a size; the others are arguments of the call", NULL},
    [FLAG_MAX] = {"--max", "NAME=N", "bound a size, and so the scratch", NULL},
    [FLAG_CAST] = {"--cast", "TYPE", "convert the floats that are baked in to one of", casts},
    [FLAG_WEIGHTS] = {"--weights", "NAME,...",
                      "what to pack once, or none; by default what scans multiply by", NULL},
    [FLAG_KEEP_STATE] = {"--keep-state", NULL,
                         "keep the scans' states in one struct, in place of arguments", NULL},
    [FLAG_PREFIX] = {"--prefix", "NAME", "begins every name in the header; by default X", NULL},
    [FLAG_QUANTIZE] = {"--quantize", NULL, "multiply by weights in 8 bits, for inference", NULL},
    [FLAG_GRAD] = {"--grad", NULL, "compute gradients too, as the results grad_PARAMETER", NULL},
    [FLAG_WRT] = {"--wrt", "NAME,...", "only these gradients; by default every float tensor's",
                  NULL},
    [FLAG_COTANGENT] = {"--cotangent", "R=VALUE",
                        "the incoming gradient of result R; by default ones", NULL},
    [FLAG_CHECKPOINT] = {"--checkpoint", NULL,
                         "let scans save less for gradients, and compute more again", NULL},
    [FLAG_CHECK_FINITE] = {"--check-finite", NULL,
                           "fail on a NaN or an infinity, and say where it was made", NULL},
    [FLAG_TO] = {"--to", "STAGE", "what to print", stages},
    [FLAG_PASS] = {"--pass", "NAME", "a pass to run; repeat it to run several in turn", NULL},
    [FLAG_DEVICE] = {"--device", "NAME", "where to run, by default the first of", devices},
    [FLAG_THREADS] = {"--threads", "N", "at most; by default FUSEC_NUM_THREADS, or every core",
                      NULL},
    [FLAG_POOL_THREADS] = {"--threads", "N",
                           "add entries that take up to N threads of the caller's", NULL},
    [FLAG_GPU] = {"--gpu", "N", "the number of the GPU to run on; by default 0", NULL},
    [FLAG_RECURRENCE] = {"--recurrence", "NAME", "how a GPU runs scans", recurrences},
    [FLAG_WITHOUT] = {"--without", "NAME,...",
                      "what a GPU's code must not need, of mma, clusters and cooperation", NULL},
    [FLAG_TENSOR_CORES] = {"--tensor-cores", NULL,
                           "let a GPU round the operands of f32 products to TF32", NULL},
    [FLAG_CONVOLUTION] = {"--convolution", "NAME", "cuDNN's algorithm", convolutions},
    [FLAG_WORKSPACE_LIMIT] = {"--workspace-limit", "N",
                              "MiB that cuDNN may use for a convolution; by default 256", NULL},
    [FLAG_TARGET] = {"--target", "TRIPLE", "compile for this LLVM triple, not for the host", NULL},
    [FLAG_CPU] = {"--cpu", "NAME", "compile for this processor, such as haswell", NULL},
    [FLAG_ARCH] = {"--arch", "NAME", "compile for this GPU, such as sm_90, which need not be there",
                   NULL},
    [FLAG_DEPFILE] = {"--depfile", "PATH", "write what the output depends on, as a rule for make",
                      NULL},
    [FLAG_JSON] = {"--json", NULL, "print JSON", NULL},
    [FLAG_HELP] = {"--help", NULL, "print this", NULL},
};

int words_find(Words words, const char *word) {
    FOR_EACH (known, words)
        if (strcmp(known, word) == 0)
            return known_index;
    return -1;
}

static const char *words_join(Job *job, Words words) {
    Text text = {.job = job};
    FOR_EACH (word, words)
        text_print(&text, "%s%s", word_index ? ", " : "", word);
    return text_string(&text);
}

const char *words_hint(Job *job, Words known, const char *word) {
    Suggestion suggestion = {.name = word};
    FOR_EACH (candidate, known)
        suggestion_consider(&suggestion, candidate);
    if (suggestion.best || known.count == 0)
        return suggestion_text(job, &suggestion);
    return job_format(job, "; expected one of %s", words_join(job, known));
}

static bool takes(const Command *command, int flag) {
    return flag == FLAG_HELP || command->flags >> flag & 1;
}

static Flag find_flag(Cli *cli, const char *name) {
    if (strcmp(name, "-h") == 0)
        return FLAG_HELP;
    Words taken = {0};
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        if (!takes(cli->line.command, flag))
            continue;
        if (strcmp(name, flags[flag].name) == 0)
            return (Flag)flag;
        VEC_PUSH(cli->job, taken, flags[flag].name);
    }
    cli_misuse(cli, "'%s' has no flag '%s'%s", cli->line.command->name, name,
               words_hint(cli->job, taken, name));
}

// Reads `--flag`, `--flag=VALUE` or `--flag VALUE`, and returns whether it used the next word.
static bool parse_flag(Cli *cli, const char *word, const char *next) {
    const char *equals = strchr(word, '=');
    Flag flag = find_flag(cli, job_format(cli->job, "%.*s", (int)strcspn(word, "="), word));
    const FlagInfo *info = &flags[flag];
    if (equals && !info->value)
        cli_misuse(cli, "%s takes no value", info->name);
    const char *value = !info->value ? "" : equals ? equals + 1 : next;
    if (info->value && (!value || !*value || (!equals && strncmp(value, "--", 2) == 0)))
        cli_misuse(cli, "%s needs a value: %s %s", info->name, info->name, info->value);
    VEC_PUSH(cli->job, cli->line.flags[flag], value);
    return info->value && !equals;
}

static void parse_operand(Cli *cli, const char *word) {
    CommandLine *line = &cli->line;
    // A path may hold `=` too, but a name never holds `/`.
    bool is_assignment = word[strcspn(word, "=/")] == '=';
    if (line->command->operands == OPERANDS_CALL && is_assignment)
        VEC_PUSH(cli->job, line->assignments, word);
    else if (line->command->operands != OPERANDS_NONE && !line->operand)
        line->operand = word;
    else
        cli_misuse(cli, "unexpected '%s'%s", word,
                   line->command->operands == OPERANDS_CALL
                       ? "; after the file, arguments are written NAME=VALUE, without spaces"
                       : "");
}

static void require_grad(Cli *cli) {
    static const Flag dependents[] = {FLAG_WRT, FLAG_COTANGENT, FLAG_CHECKPOINT};
    for (int i = 0; i < COUNT_OF(dependents); i++)
        if (flag_value(cli, dependents[i]) && !flag_value(cli, FLAG_GRAD))
            cli_misuse(cli, "%s needs --grad", flags[dependents[i]].name);
}

// Other flags let the last use win, but here it would seem to add a target.
static void require_one_target(Cli *cli) {
    static const Flag naming[] = {FLAG_TARGET, FLAG_CPU, FLAG_ARCH};
    for (int i = 0; i < COUNT_OF(naming); i++)
        FOR_EACH (value, cli->line.flags[naming[i]])
            if (strcmp(value, flag_value(cli, naming[i])) != 0)
                cli_misuse(cli, "%s is given as both '%s' and '%s'; run the command once for each",
                           flags[naming[i]].name, value, flag_value(cli, naming[i]));
}

static void refuse_quantized_gradients(Cli *cli) {
    static const Flag others[] = {FLAG_GRAD, FLAG_WRT, FLAG_CHECKPOINT};
    for (int i = 0; i < COUNT_OF(others); i++)
        if (flag_value(cli, FLAG_QUANTIZE) && flag_value(cli, others[i]))
            cli_misuse(cli, "--quantize is for inference, so it does not go with %s",
                       flags[others[i]].name);
}

void command_line_parse(Cli *cli, char **words, int count) {
    bool flags_ended = false;
    for (int i = 0; i < count; i++) {
        if (flags_ended || words[i][0] != '-' || words[i][1] == '\0')
            parse_operand(cli, words[i]);
        else if (strcmp(words[i], "--") == 0)
            flags_ended = true;
        else
            i += parse_flag(cli, words[i], i + 1 < count ? words[i + 1] : NULL);
    }
    const Command *command = cli->line.command;
    if (command->operands == OPERANDS_ONE && !cli->line.operand && !flag_value(cli, FLAG_HELP))
        cli_misuse(cli, "'%s' needs its %s", command->name, command->synopsis);
    refuse_quantized_gradients(cli);
    if (takes(command, FLAG_GRAD))
        require_grad(cli);
    require_one_target(cli);
}

const char *flag_value(const Cli *cli, Flag flag) {
    return cli->line.flags[flag].count ? VEC_LAST(cli->line.flags[flag]) : NULL;
}

static Words choices_of(Job *job, const FlagInfo *info) {
    Words words = {0};
    for (const char *const *choice = info->choices; choice && *choice; choice++)
        VEC_PUSH(job, words, *choice);
    return words;
}

int flag_choice(Cli *cli, Flag flag) {
    const char *value = flag_value(cli, flag);
    if (!value)
        return 0;
    Words choices = choices_of(cli->job, &flags[flag]);
    int choice = words_find(choices, value);
    if (choice < 0)
        cli_misuse(cli, "%s cannot be '%s'%s", flags[flag].name, value,
                   words_hint(cli->job, choices, value));
    return choice;
}

static int flag_at_least(Cli *cli, Flag flag, int least) {
    const char *value = flag_value(cli, flag);
    if (!value)
        return 0;
    char *end = NULL;
    errno = 0;
    long count = strtol(value, &end, 10);
    if (*end || errno || count < least || count > INT_MAX)
        cli_misuse(cli, "%s needs a whole number of %d or more, not '%s'", flags[flag].name, least,
                   value);
    return (int)count;
}

int flag_count(Cli *cli, Flag flag) {
    return flag_at_least(cli, flag, 1);
}

int flag_number(Cli *cli, Flag flag) {
    return flag_at_least(cli, flag, 0);
}

void command_print_help(Text *text, const Command *command) {
    text_print(text, "usage: fusec %s%s%s%s\n\n%s.\n\nflags:\n", command->name,
               *command->synopsis ? " " : "", command->synopsis, command->flags ? " [FLAG]..." : "",
               command->summary);
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        const FlagInfo *info = &flags[flag];
        if (!takes(command, flag))
            continue;
        text_print(text, "  %-21s%s%s%s\n",
                   job_format(text->job, "%s %s", info->name, info->value ? info->value : ""),
                   info->help, info->choices ? ": " : "",
                   words_join(text->job, choices_of(text->job, info)));
    }
    if (command->more_help)
        command->more_help(text);
}

void command_print_value_help(Text *text) {
    text_print(text, "\nWithout a FILE, --fn names a standard function. A VALUE is one of:\n"
                     "  x.npy  model.npz:KEY  model.safetensors:KEY   a tensor from a file\n"
                     "  f32[100,16,64]                                seeded random data\n"
                     "  0.5  (2,2)  none  selu  f64  -inf             a literal or a name\n"
                     "  same                                          any other word: a string\n"
                     "--inputs may be repeated. The last wins, and NAME=VALUE wins over all.\n");
}
