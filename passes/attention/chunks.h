// The recurrence of passes/attention/attention.h by itself, for whole sequences.
#pragma once

#include "ir/graph/build.h"

enum { CHUNK_STEPS = 16 };

typedef enum { GATE, KEY, VALUE, QUERY, INPUT_COUNT } AttentionInput;

// With any leading dimensions as "...", the state is [..., K, V]. Of the sequences, the keys and
// the queries are [T, ..., K, 1] and the values [T, ..., 1, V]. The gates are like the keys, or
// [T, ..., 1, 1].
typedef struct {
    Node *state;
    Node *inputs[INPUT_COUNT];
    bool gradual; // as a scan's
} Attention;

// The outputs are like the values.
typedef struct {
    Node *state, *outputs;
} Attended;

// passes/attention/chunks.c
Attended attend(Graph *graph, Attention attention);

// passes/attention/products.c. It needs a constant number of steps, and moderate inputs.
Attended attend_by_products(Graph *graph, Attention chunk);
