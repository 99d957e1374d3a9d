// Recognises the step of passes/attention/attention.h, through any views and order of factors.
#pragma once

#include "passes/attention/chunks.h"

// For each dimension of a value, the one of the state that it runs along; or NO_DIM for a size
// of 1.
typedef struct {
    int of[MAX_RANK];
} DimMap;

enum { NO_DIM = -1 };

typedef struct {
    const Node *node;
    DimMap dims;
    bool divides;
} Factor;
typedef VEC(Factor) Factors;

typedef struct {
    int state;                    // among the scan's
    bool is_transposed;           // its last two dimensions are V and K
    bool subtracts;               // the outer product
    Factors factors[INPUT_COUNT]; // whose product each input is; none depends on the state
    Factor output;                // the sum or the dot
} Match;

// What a node of a body depends on.
typedef enum {
    FOLLOWS_STATE = 1 << 0, // the matrix, other than through the output
    FOLLOWS_OUTPUT = 1 << 1,
} Follows;

// NULL if no state of the scan is of this kind. Otherwise it leaves the Follows of the body's nodes
// in `follows`, which is by id. No other state and no check follows from either.
const Match *match_attention(Job *job, const Node *scan, unsigned *follows);
