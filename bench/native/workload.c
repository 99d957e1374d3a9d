#include "workload.h"

#include "report.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char table_path[] = BENCH_DIR "/workloads.json";

static int64_t read_number(const char **text) {
    char *end = NULL;
    int64_t number = strtoll(*text, &end, 10);
    *text = end;
    return number;
}

static int size_index(const Cell *cell, char size) {
    const char *found = size ? strchr(cell->sizes, size) : NULL;
    if (!found)
        die("%s: %s has no size '%c'", table_path, cell->name, size);
    return (int)(found - cell->sizes);
}

static int64_t read_factor(const Workload *workload, const char **text) {
    if (isdigit((unsigned char)**text))
        return read_number(text);
    return workload->sizes[size_index(workload->cell, *(*text)++)];
}

int64_t workload_evaluate(const Workload *workload, const char **text) {
    int64_t sum = 0, product = read_factor(workload, text);
    while (**text == '*' || **text == '+') {
        if (*(*text)++ == '+') {
            sum += product;
            product = 1;
        }
        product *= read_factor(workload, text);
    }
    return sum + product;
}

double workload_flops(const Workload *workload) {
    const char *text = workload->cell->flops;
    return (double)workload_evaluate(workload, &text);
}

static void write_name(Workload *workload) {
    char *name = workload->name;
    snprintf(name, sizeof workload->name, "%s", workload->cell->name);
    for (int i = 0; workload->cell->sizes[i]; i++)
        snprintf(name + strlen(name), sizeof workload->name - strlen(name), "%c%" PRId64,
                 i ? 'x' : ' ', workload->sizes[i]);
}

static const Cell *find_cell(const Workloads *workloads, const char *name, size_t length) {
    for (int i = 0; i < workloads->cell_count; i++) {
        const Cell *cell = &workloads->cells[i];
        if (strlen(cell->name) == length && !strncmp(cell->name, name, length))
            return cell;
    }
    die("there is no cell '%.*s' in %s", (int)length, name, table_path);
}

Workload workload_named(const Workloads *workloads, const char *name) {
    const char *at = name + strcspn(name, " ");
    Workload workload = {.cell = find_cell(workloads, name, (size_t)(at - name))};
    size_t count = 0;
    for (; count < MAX_RANK && *at == (count ? 'x' : ' ') && isdigit((unsigned char)at[1]);
         count++) {
        at++;
        workload.sizes[count] = read_number(&at);
    }
    if (*at || count != strlen(workload.cell->sizes))
        die("'%s' must have a number for each of the sizes %s", name, workload.cell->sizes);
    write_name(&workload);
    return workload;
}

Workload workload_resized(const Workload *workload, char size, int64_t value) {
    Workload resized = *workload;
    resized.sizes[size_index(workload->cell, size)] = value;
    write_name(&resized);
    return resized;
}

static Cell read_cell(const char *name, json_t *json) {
    Cell cell = {.name = name};
    json_t *arguments = NULL;
    if (json_unpack(json, "{s:s, s:s, s:o}", "sizes", &cell.sizes, "flops", &cell.flops,
                    "arguments", &arguments) != 0 ||
        json_array_size(arguments) >= MAX_ARGUMENTS)
        die("%s: %s needs sizes, flops and under %d arguments", table_path, name, MAX_ARGUMENTS);
    cell.argument_count = (int)json_array_size(arguments);
    for (int i = 0; i < cell.argument_count; i++)
        if (!(cell.arguments[i] = json_string_value(json_array_get(arguments, (size_t)i))))
            die("%s: the arguments of %s must be strings", table_path, name);
    return cell;
}

static Workload read_row(const Workloads *workloads, json_t *json) {
    const char *cell = NULL, *shape = NULL;
    if (json_unpack(json, "{s:s, s:s}", "cell", &cell, "shape", &shape) != 0)
        die("%s: each row needs a cell and a shape", table_path);
    char name[64];
    snprintf(name, sizeof name, "%s %s", cell, shape);
    Workload row = workload_named(workloads, name);
    row.cores = (int)json_integer_value(json_object_get(json, "cores"));
    row.share = json_number_value(json_object_get(json, "share"));
    row.train_cost = json_number_value(json_object_get(json, "train_cost"));
    return row;
}

Workloads workloads_load(void) {
    json_error_t error;
    Workloads workloads = {.json = json_load_file(table_path, 0, &error)};
    if (!workloads.json)
        die("%s:%d: %s", table_path, error.line, error.text);

    json_t *cells = json_object_get(workloads.json, "cells"), *cell = NULL;
    const char *name = NULL;
    workloads.cells = allocate(json_object_size(cells) * sizeof(Cell));
    json_object_foreach(cells, name, cell) {
        workloads.cells[workloads.cell_count++] = read_cell(name, cell);
    }

    json_t *rows = json_object_get(workloads.json, "rows");
    workloads.row_count = (int)json_array_size(rows);
    workloads.rows = allocate(json_array_size(rows) * sizeof(Workload));
    for (int i = 0; i < workloads.row_count; i++)
        workloads.rows[i] = read_row(&workloads, json_array_get(rows, (size_t)i));
    return workloads;
}

void workloads_free(Workloads *workloads) {
    json_decref(workloads->json);
    free(workloads->cells);
    free(workloads->rows);
}
