// The commands that run nothing: emit, explain, opt, show and info.
#include "frontend/source.h"
#include "tools/fusec/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

static InspectTarget target_of(Cli *cli) {
    InspectTarget target = {flag_value(cli, FLAG_TARGET), flag_value(cli, FLAG_CPU),
                            flag_value(cli, FLAG_ARCH)};
    if ((target.triple || target.cpu) &&
        (target.arch || flag_choice(cli, FLAG_DEVICE) == FUSEC_DEVICE_CUDA))
        cli_misuse(cli,
                   "--target and --cpu name a CPU, so they go with no --arch or --device cuda");
    return target;
}

// Prints cli->text, which the call that gave this status has set.
static void print_answer(Cli *cli, fusec_status status) {
    cli_check(cli, status);
    text_append(&cli->out, cli->text, strlen(cli->text));
}

void command_emit(Cli *cli) {
    int stage = flag_choice(cli, FLAG_TO);
    if (stage < 0)
        cli_misuse(cli, "'emit' needs --to STAGE");
    if ((stage == STAGE_CUDA || stage == STAGE_PTX) && !flag_value(cli, FLAG_ARCH) &&
        !flag_value(cli, FLAG_DEVICE))
        cli_misuse(cli,
                   "--to %s needs a GPU: name one as in --arch sm_90, or use this machine's with "
                   "--device cuda",
                   flag_value(cli, FLAG_TO));
    open_function(cli);
    Arguments arguments = read_arguments(cli, false);
    fusec_function *function = apply_gradient_flags(cli, &arguments, false);
    InspectTarget target = target_of(cli);
    print_answer(cli, inspect_emit(function, arguments.items, arguments.count, &target,
                                   (Stage)stage, &cli->text));
}

void print_note(Text *text, const Note *note) {
    if (note->location.file)
        text_print(text, "%s:%d:%d: ", note->location.file, note->location.line,
                   note->location.column);
    text_print(text, "%s: %s\n", note->topic, note->text);
}

void print_processors(Text *text, const Explanation *explanation) {
    if (explanation->arch)
        text_print(text, "gpu:      sm_%d\n", explanation->arch);
    else
        text_print(text, "threads:  %d\n", explanation->threads);
}

// `saved` is negative without --grad.
static void print_explanation(Cli *cli, const Explanation *explanation, int64_t saved) {
    Text *out = &cli->out;
    text_print(out, "function: %s\n", fusec_function_name(cli->function));
    text_print(out, "kernels:  %d\n", explanation->kernels);
    print_processors(out, explanation);
    text_print(out, "scratch:  %" PRId64 " bytes\n", explanation->scratch_bytes);
    if (saved >= 0)
        text_print(out, "saved:    %" PRId64 " bytes\n", saved);
    text_print(out, "flops:    %.0f\n", explanation->flops);
    if (explanation->note_count > 0)
        text_print(out, "\n");
    for (int i = 0; i < explanation->note_count; i++)
        print_note(out, &explanation->notes[i]);
}

static json_t *note_as_json(const Note *note) {
    const Location *at = &note->location;
    if (!at->file)
        return json_pack("{s:s, s:s}", "topic", note->topic, "text", note->text);
    return json_pack("{s:s, s:s, s:s, s:i, s:i}", "topic", note->topic, "text", note->text, "file",
                     at->file, "line", at->line, "column", at->column);
}

static json_t *explanation_as_json(const Cli *cli, const Explanation *explanation, int64_t saved) {
    json_t *notes = json_array();
    for (int i = 0; i < explanation->note_count; i++) {
        if (json_array_append_new(notes, note_as_json(&explanation->notes[i])) != 0) {
            json_decref(notes);
            return NULL;
        }
    }
    return json_pack("{s:s, s:i, s:i, s:I, s:o*, s:f, s:o}", "function",
                     fusec_function_name(cli->function), "kernels", explanation->kernels, "threads",
                     explanation->threads, "scratch_bytes", (json_int_t)explanation->scratch_bytes,
                     "saved_bytes", saved >= 0 ? json_integer(saved) : NULL, "flops",
                     explanation->flops, "notes", notes);
}

void command_explain(Cli *cli) {
    open_function(cli);
    Arguments arguments = read_arguments(cli, false);
    fusec_function *function = apply_gradient_flags(cli, &arguments, false);
    InspectTarget target = target_of(cli);
    cli_check(cli, inspect_explain(function, arguments.items, arguments.count, &target,
                                   &cli->explanation));
    int64_t saved = flag_value(cli, FLAG_GRAD) ? saved_bytes(cli, &arguments) : -1;
    if (flag_value(cli, FLAG_JSON))
        cli_print_json(cli, explanation_as_json(cli, &cli->explanation, saved));
    else
        print_explanation(cli, &cli->explanation, saved);
}

void print_passes(Text *text) {
    text_print(text, "\npasses:\n");
    for (int i = 0; inspect_pass_name(i); i++)
        text_print(text, "  %-17s%s\n", inspect_pass_name(i), inspect_pass_summary(i));
}

static void require_known_passes(Cli *cli, Words passes) {
    Words known = {0};
    for (int i = 0; inspect_pass_name(i); i++)
        VEC_PUSH(cli->job, known, inspect_pass_name(i));
    FOR_EACH (pass, passes)
        if (words_find(known, pass) < 0)
            cli_misuse(cli, "unknown pass '%s'%s", pass, words_hint(cli->job, known, pass));
}

static const char *read_input(Job *job, const char *path) {
    const Source *source =
        strcmp(path, "-") == 0 ? source_from_stream(job, "<stdin>", stdin) : source_read(job, path);
    if (!source)
        job_fail(job, FAILURE_FILE, "cannot read '%s': %s", path, strerror(errno));
    return source->text;
}

void command_opt(Cli *cli) {
    Words passes = cli->line.flags[FLAG_PASS];
    require_known_passes(cli, passes);
    int threads = flag_count(cli, FLAG_THREADS);
    const char *path = cli->line.operand, *source = read_input(cli->job, path);
    InspectTarget target = target_of(cli);
    print_answer(cli, inspect_opt(strcmp(path, "-") == 0 ? "<stdin>" : path, source, passes.items,
                                  passes.count, &target, threads, &cli->text));
}

void command_show(Cli *cli) {
    print_answer(cli, inspect_show(cli->line.operand, &cli->text));
}

void command_info(Cli *cli) {
    print_answer(cli, inspect_info(&cli->text));
}
