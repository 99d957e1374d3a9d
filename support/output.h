// Writing files so that each is replaced whole or not at all.
#ifndef FUSEC_SUPPORT_OUTPUT_H
#define FUSEC_SUPPORT_OUTPUT_H

#include "support/job.h"

typedef struct {
    const char *path;
    const void *data;
    size_t size; // of the file
    // Makes the contents from `data`, and returns as write_all does. If NULL, they are `data`.
    int (*write)(int file, const void *data);
    bool executable; // if it is new
} OutputFile;

// Writes each to a draft beside it, and gives the drafts their names once all are on the disk. A
// file that exists keeps its permissions, and a link to it stays a link. Fails the job, as
// FAILURE_FILE, with no draft left.
void output_write(Job *job, const OutputFile *files, int count);

// Returns 0, or the errno of what went wrong.
int write_all(int file, const void *bytes, size_t size);

// Whether a file may be this large. Writing past the process's limit would raise a signal.
bool file_size_allowed(size_t size);

#endif
