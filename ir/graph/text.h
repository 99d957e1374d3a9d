// Textual graph IR. It is internal, and may change with any version.
#pragma once

#include "ir/graph/graph.h"

// Nodes are numbered as printed, and locations are left out, so equal graphs print alike.
void graph_print(Text *text, const Graph *graph);

// By InputKind and by GuardKind.
extern const char *const input_kind_names[5];
extern const char *const guard_kind_names[3];

// As "f32[T, 16]".
void type_print(Text *text, DType dtype, const Shape *shape);

// Reads what graph_print writes, and verifies it. `//` starts a comment.
Graph *graph_parse(Job *job, const char *file, const char *source);
