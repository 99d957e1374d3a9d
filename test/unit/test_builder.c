// The builder API reaches the IR that the same program reaches as text.
#include "test/unit/api.h"

#include "ir/graph/rewrite.h"
#include "ir/graph/text.h"
#include "runtime/api/module.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Each expects the builder in `b`.
#define NAME(name) fusec_expr_name(b, name)
#define INT(value) fusec_expr_int(b, value)
#define TUPLE(...) fusec_expr_tuple(b, FUSEC_LIST(__VA_ARGS__))
#define CALL(function, ...) fusec_expr_call(b, function, FUSEC_LIST(__VA_ARGS__))
#define BINARY(left, op, right) fusec_expr_binary(b, left, op, right)
#define PARAMETER(name, type) fusec_build_parameter(b, name, type, NULL)

// Every program here is `f(x, n)`.
static const Argument arguments[] = {
    {.kind = ARGUMENT_TENSOR, .dtype = DTYPE_F32, .rank = 3, .dims = {5, 2, 3}},
    {.kind = ARGUMENT_TENSOR, .dtype = DTYPE_I64, .rank = 1, .dims = {2}},
};

typedef struct {
    fusec_module *parsed, *built, *saved;
    bool *ops_seen;
} Comparison;

// A built program has no source lines, so only the message of a check can be the same.
static void note_node(Node *node, void *data) {
    ((bool *)data)[node->op] = true;
    if (node->op != OP_CHECK)
        return;
    char *message = strstr(node->attr.text, "error: ");
    message[strcspn(message, "\n")] = '\0';
    node->attr.text = message;
}

static const char *printed_ir(Job *job, const fusec_module *module, bool *ops_seen) {
    Graph *graph = frontend_lower(job, module->program, "f", arguments, COUNT(arguments));
    region_walk(graph->body, note_node, ops_seen);
    Text text = {.job = job};
    graph_print(&text, graph);
    return text_string(&text);
}

static void compare(Job *job, void *data) {
    const Comparison *comparison = data;
    assert_string_equal(printed_ir(job, comparison->parsed, (bool[OP_COUNT]){false}),
                        printed_ir(job, comparison->built, comparison->ops_seen));
    assert_string_equal(printed_ir(job, comparison->saved, (bool[OP_COUNT]){false}),
                        printed_ir(job, comparison->built, comparison->ops_seen));
}

// The text that the builder saves must reach that IR too.
static void assert_same_ir(const char *source, fusec_builder *builder, bool *ops_seen) {
    Comparison comparison = {.ops_seen = ops_seen};
    char path[] = "saved-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    fusec_builder_save(builder, path);
    assert_ok(fusec_module_parse(source, NULL, &comparison.parsed));
    assert_ok(fusec_builder_finish(builder, &comparison.built));
    assert_ok(fusec_module_load(path, &comparison.saved));
    assert_int_equal(unlink(path), 0);
    Job *job = job_create();
    if (job_run(job, compare, &comparison))
        fail_msg("%s", job_message(job));
    job_destroy(job);
    fusec_module_free(comparison.parsed);
    fusec_module_free(comparison.built);
    fusec_module_free(comparison.saved);
}

static fusec_builder *begin_f(void) {
    fusec_builder *b = fusec_builder_create(NULL);
    fusec_build_fn(b, "f");
    PARAMETER("x", "[T, B, I]");
    PARAMETER("n", "i64[B]");
    return b;
}

static void assert_returns(const char *text, fusec_builder *b, fusec_expr *value, bool *ops_seen) {
    char source[512];
    (void)snprintf(source, sizeof source, "fn f(x: [T, B, I], n: i64[B]) { return %s }", text);
    fusec_build_return(b, value);
    fusec_build_end(b);
    assert_same_ir(source, b, ops_seen);
}

static void build_functions_of_one(bool *ops_seen) {
    static const char *const names[] = {
        "abs", "floor", "ceil", "round",   "sqrt",   "exp", "expm1", "log",  "log1p",     "sin",
        "cos", "erf",   "tanh", "sigmoid", "detach", "sum", "amax",  "amin", "transpose", "selu"};
    for (int i = 0; i < COUNT(names); i++) {
        char text[64];
        (void)snprintf(text, sizeof text, "%s(x)", names[i]);
        fusec_builder *b = begin_f();
        assert_returns(text, b, CALL(names[i], NAME("x")), ops_seen);
    }
}

static void build_operators(bool *ops_seen) {
    static const char *const binary[] = {"+", "-",  "*",  "/",  "//", "%", "**", "@",   "<", "<=",
                                         ">", ">=", "==", "!=", "&",  "|", "^",  "and", "or"};
    static const char *const unary[] = {"-", "+", "~", "not"};
    char text[64];
    for (int i = 0; i < COUNT(binary); i++) {
        (void)snprintf(text, sizeof text, "n %s arange(B)", binary[i]);
        fusec_builder *b = begin_f();
        assert_returns(text, b, BINARY(NAME("n"), binary[i], CALL("arange", NAME("B"))), ops_seen);
    }
    for (int i = 0; i < COUNT(unary); i++) {
        (void)snprintf(text, sizeof text, "%s n", unary[i]);
        fusec_builder *b = begin_f();
        assert_returns(text, b, fusec_expr_unary(b, unary[i], NAME("n")), ops_seen);
    }
}

static void build_calls_and_indices(bool *ops_seen) {
    fusec_builder *b = begin_f();
    fusec_expr *x = NAME("x");
    fusec_expr *backward = fusec_expr_slice(b, INT(-2), NULL, INT(-1));
    fusec_expr *mode = fusec_expr_keyword(b, "mode", fusec_expr_string(b, "reflect"));
    assert_returns(
        "minimum(x, 0.5), maximum(x, T), unfold(x, 0, 2, 1), embedding(n, x[0]),"
        "pad(x, (1, 1), mode='reflect'), rand((T,), 7), x[-2::-1, none, ..., 1]",
        b,
        TUPLE(CALL("minimum", x, fusec_expr_float(b, 0.5)), CALL("maximum", x, NAME("T")),
              CALL("unfold", x, INT(0), INT(2), INT(1)),
              CALL("embedding", NAME("n"), fusec_expr_index(b, x, FUSEC_LIST(INT(0)))),
              CALL("pad", x, TUPLE(INT(1), INT(1)), mode), CALL("rand", TUPLE(NAME("T")), INT(7)),
              fusec_expr_index(
                  b, x, FUSEC_LIST(backward, fusec_expr_none(b), fusec_expr_ellipsis(b), INT(1)))),
        ops_seen);
}

static void build_scan_with_lengths(bool *ops_seen) {
    fusec_builder *b = begin_f();
    fusec_build_result_name(b, "y");
    fusec_build_result_name(b, "h_n");
    fusec_expr *h = fusec_build_let(b, "h", fusec_expr_float(b, 0));
    fusec_build_scan(b, NAME("y"), fusec_expr_bool(b, 1), NAME("n"));
    fusec_expr *xt = fusec_build_sequence(b, "xt", NAME("x"));
    fusec_expr *t = fusec_build_sequence(b, "t", CALL("range", NAME("T")));
    fusec_build_assign(b, h, CALL("layer_norm", BINARY(h, "+", BINARY(xt, "*", t))));
    fusec_build_yield(b, h);
    fusec_build_end(b);
    fusec_build_return(b, TUPLE(NAME("y"), h));
    fusec_build_end(b);
    assert_same_ir("fn f(x: [T, B, I], n: i64[B]) -> (y, h_n) {\n"
                   "  h = 0.0\n"
                   "  y = scan(xt in x, t in range(T), reverse=true, lengths=n) {\n"
                   "    h = layer_norm(h + xt * t)\n"
                   "    yield h\n"
                   "  }\n"
                   "  return y, h\n"
                   "}",
                   b, ops_seen);
}

static void build_spike(fusec_builder *b) {
    fusec_build_fn(b, "spike");
    fusec_expr *v = PARAMETER("v", NULL);
    fusec_build_const_parameter(b, "act", NULL, NAME("twice"));
    fusec_build_return(b, CALL("act", v));
    fusec_build_end(b);
    fusec_build_grad(b, "spike");
    PARAMETER("v", NULL);
    PARAMETER("act", NULL);
    PARAMETER("y", NULL);
    fusec_build_return(b, PARAMETER("dy", NULL));
    fusec_build_end(b);
}

static void build_definitions_and_statements(bool *ops_seen) {
    FILE *file = fopen("twice.fuse", "w");
    assert_true(file && fputs("fn twice(x) { return 2 * x }", file) >= 0 && fclose(file) == 0);
    fusec_builder *b = begin_f();
    fusec_expr *x = NAME("x");
    fusec_build_assert(b, BINARY(NAME("n"), ">", INT(0)), "no empty rows");
    fusec_expr *i = fusec_build_for(b, "i", CALL("range", NAME("ROUNDS")));
    fusec_build_if(b, BINARY(i, "==", INT(1)));
    fusec_build_assign(b, TUPLE(x, NAME("_")), TUPLE(CALL("spike", x), i));
    fusec_build_else(b);
    fusec_build_if(b, i);
    fusec_build_scan(b, NULL, NULL, NULL);
    fusec_build_assign(b, x, BINARY(x, "-", fusec_build_sequence(b, "row", x)));
    for (int depth = 0; depth < 4; depth++)
        fusec_build_end(b);
    fusec_build_return(b, x);
    fusec_build_end(b);
    build_spike(b);
    fusec_build_const(b, "ROUNDS", INT(3));
    fusec_build_import(b, "twice.fuse");
    assert_same_ir(
        "import 'twice.fuse'; const ROUNDS = 3\n"
        "fn spike(v, const act = twice) { return act(v) }\n"
        "grad spike(v, act, y, dy) { return dy }\n"
        "fn f(x: [T, B, I], n: i64[B]) {\n"
        "  assert(n > 0, 'no empty rows')\n"
        "  for i in range(ROUNDS) {\n"
        "    if i == 1 { x, _ = spike(x), i } else if i { scan(row in x) { x = x - row } }\n"
        "  }\n"
        "  return x\n"
        "}",
        b, ops_seen);
}

static void every_op_is_built_as_from_text(void **state) {
    (void)state;
    bool ops_seen[OP_COUNT] = {false};
    build_functions_of_one(ops_seen);
    build_operators(ops_seen);
    build_calls_and_indices(ops_seen);
    build_scan_with_lengths(ops_seen);
    build_definitions_and_statements(ops_seen);
    for (int op = 0; op < OP_COUNT; op++) {
        // No program can spell these two: only passes make them.
        bool is_internal = op == OP_FMA || op == OP_SCATTER_ADD || op == OP_SAVED ||
                           op == OP_LIBRARY || op == OP_COMPOSITE;
        if (ops_seen[op] == is_internal)
            fail_msg("'%s' was %sbuilt", op_info((Op)op)->name, is_internal ? "" : "not ");
    }
}

static void assert_refused(fusec_builder *b, const char *words) {
    // The first error sticks, whatever follows it.
    fusec_build_return(b, NULL);
    assert_null(INT(1));
    fusec_module *module = NULL;
    assert_error(fusec_builder_finish(b, &module), FUSEC_ERROR_PROGRAM, words);
    assert_null(module);
}

#define REFUSED(words, ...)           \
    do {                              \
        fusec_builder *b = begin_f(); \
        __VA_ARGS__;                  \
        assert_refused(b, words);     \
    } while (0)

static void bad_expressions_are_refused(void **state) {
    (void)state;
    REFUSED("<builder>:2:4: error: fusec_expr_name: 'scan' cannot be a name", NAME("scan"));
    REFUSED("'a b' cannot be a name", NAME("a b"));
    REFUSED("fusec_expr_string: a string is NULL", fusec_expr_string(b, NULL));
    REFUSED("fusec_expr_binary: an expression is NULL", BINARY(INT(1), "+", NULL));
    REFUSED("'not' is not a binary operator", BINARY(INT(1), "not", INT(1)));
    REFUSED("a count of at least 1", fusec_expr_index(b, NAME("x"), 0, NULL));
    REFUSED("<type of y>:1:4: error: expected", PARAMETER("y", "[A,"));
    REFUSED("too large", fusec_expr *sum = INT(1); while (sum) sum = BINARY(sum, "+", sum));

    fusec_builder *other = begin_f();
    REFUSED("belongs to another builder", fusec_build_yield(b, fusec_expr_int(other, 1)));
    fusec_builder_free(other);
}

static void awkward_values_are_saved(void **state) {
    (void)state;
    fusec_builder *b = begin_f();
    fusec_build_assert(b, BINARY(NAME("n"), ">", INT(INT64_MIN)), "\"quoted\" \\n # }");
    fusec_expr *power = BINARY(fusec_expr_float(b, -0.1), "**", NAME("n"));
    fusec_expr *scaled = BINARY(NAME("x"), "*", BINARY(INT(1), "-", BINARY(INT(2), "-", INT(-3))));
    fusec_expr *infinite = BINARY(NAME("x"), "/", fusec_expr_float(b, -INFINITY));
    fusec_expr *is_nan = CALL("isnan", fusec_expr_float(b, NAN));
    fusec_build_return(
        b, TUPLE(power, TUPLE(scaled), infinite, CALL("where", is_nan, NAME("x"), INT(0))));
    fusec_build_end(b);
    assert_same_ir("fn f(x: [T, B, I], n: i64[B]) {\n"
                   "  assert(n > -9223372036854775807 - 1, '\"quoted\" \\\\n # }')\n"
                   "  return (-0.1) ** n, (x * -4,), x / -inf, where(isnan(nan), x, 0)\n"
                   "}",
                   b, (bool[OP_COUNT]){false});
}

static void what_cannot_be_saved_is_refused(void **state) {
    (void)state;
    fusec_builder *b = begin_f();
    fusec_builder_save(b, "open.fuse");
    assert_refused(b, "is still open");
    b = fusec_builder_create(NULL);
    fusec_build_const(b, "A", fusec_expr_ellipsis(b));
    fusec_builder_save(b, "stray.fuse");
    assert_refused(b, "stray.fuse:1:");
    assert_int_not_equal(access("stray.fuse", F_OK), 0);
    b = fusec_builder_create(NULL);
    fusec_builder_save(b, "missing/a.fuse");
    fusec_module *module = NULL;
    assert_int_equal(fusec_builder_finish(b, &module), FUSEC_ERROR_FILE);
}

static void bad_structure_is_refused(void **state) {
    (void)state;
    REFUSED("fusec_build_fn: 'f' is still open", fusec_build_fn(b, "g"));
    REFUSED("no function is open", fusec_build_end(b), fusec_build_end(b));
    REFUSED("not the first of an 'if'", fusec_build_else(b));
    REFUSED("right after fusec_build_scan", fusec_build_sequence(b, "t", NAME("x")));
    REFUSED("only names can be assigned", fusec_build_assign(b, INT(1), INT(1)));
    REFUSED("'yield' is only for a scan", fusec_build_yield(b, INT(1)), fusec_build_end(b));
    REFUSED("does not name its results", fusec_build_end(b), fusec_build_grad(b, "f"),
            fusec_build_result_name(b, "y"));

    fusec_module *module = NULL;
    assert_error(fusec_builder_finish(begin_f(), &module), FUSEC_ERROR_PROGRAM, "still open");
    assert_error(fusec_builder_finish(begin_f(), NULL), FUSEC_ERROR_ARGUMENT, "NULL");
    assert_null(fusec_expr_int(NULL, 1));
    assert_error(fusec_builder_finish(NULL, &module), FUSEC_ERROR_MEMORY, "out of memory");
}

static void calls_report_the_statement(void **state) {
    (void)state;
    fusec_builder *b = fusec_builder_create("built");
    fusec_build_fn(b, "f");
    fusec_build_let(b, "a", INT(1));
    fusec_build_return(b, TUPLE(fusec_expr_ellipsis(b)));
    fusec_build_end(b);
    fusec_module *module = NULL;
    fusec_function *function = NULL;
    fusec_plan *plan = NULL;
    assert_ok(fusec_builder_finish(b, &module));
    assert_ok(fusec_function_create(module, NULL, NULL, &function));
    assert_error(fusec_plan_create(function, NULL, 0, &plan), FUSEC_ERROR_PROGRAM,
                 "built:3:1: error: this cannot be used as a value");
    fusec_function_free(function);
    fusec_module_free(module);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_is_built_as_from_text),
        cmocka_unit_test(bad_expressions_are_refused),
        cmocka_unit_test(awkward_values_are_saved),
        cmocka_unit_test(what_cannot_be_saved_is_refused),
        cmocka_unit_test(bad_structure_is_refused),
        cmocka_unit_test(calls_report_the_statement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
