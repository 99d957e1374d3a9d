// Which dimension of each value in a scan with lengths runs over the rows of the batch.
#ifndef FUSEC_IR_ROWS_H
#define FUSEC_IR_ROWS_H

#include "ir/graph.h"

// Where the rows lie in a value: element i along `dim` belongs to row (i / inner) % rows.
typedef struct {
    int dim; // -1 for a value that does not depend on any row's data
    const Size *inner;
} RowAxis;

typedef struct {
    RowAxis *axes;     // by node id, for the nodes of the body and of the bodies within it
    const Node *mixer; // the first node that combines rows, or moves them; NULL if none does
} Rows;

// Follows the rows from dimension 0 of the states, and of each step that has that dimension.
Rows rows_analyze(Graph *graph, const Node *scan);

#endif
