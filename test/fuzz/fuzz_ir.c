// Textual IR: it is refused, or else what is printed of it reads back and prints the same.
#include "ir/graph_text.h"
#include "test/fuzz/fuzz.h"

#include <string.h>

static const char *print(const Graph *graph) {
    Text text = {.job = graph->job};
    graph_print(&text, graph);
    return text_string(&text);
}

static void read_back(Job *job, void *printed) {
    FUZZ_CHECK(strcmp(print(graph_parse(job, "printed.ir", printed)), printed) == 0);
}

void fuzz_one(Job *job, FuzzInput *input) {
    fuzz_insist(job, read_back, (void *)print(graph_parse(job, "input.ir", input->bytes)));
}
