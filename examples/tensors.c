// Fills a tensor, labels it, and runs sigmoid on one of its rows, on whatever device there is.
#include <fusec/fusec.h>
#include <stdio.h>
#include <stdlib.h>

static void check(fusec_status status) {
    if (status != FUSEC_OK) {
        (void)fprintf(stderr, "%s\n", fusec_error_message());
        exit(1);
    }
}

int main(void) {
    const DLDevice cpu = {kDLCPU, 0};
    fusec_tensor *x = NULL, *row = NULL, *y = NULL;
    check(fusec_tensor_create((DLDataType){kDLFloat, 32, 1}, 2, (int64_t[]){2, 3}, cpu, &x));
    check(fusec_tensor_set_attribute(x, "label", "scores", NULL));

    DLTensor memory;
    check(fusec_tensor_access(x, cpu, FUSEC_ACCESS_WRITE, &memory));
    for (int i = 0; i < 6; i++)
        ((float *)memory.data)[i] = (float)i - 4;
    check(fusec_tensor_slice(x, 0, 1, 2, 1, &row));

    fusec_options options = {sizeof options, .device = FUSEC_DEVICE_AUTO};
    fusec_function *sigmoid = NULL;
    check(fusec_function_create(NULL, "sigmoid", &options, &sigmoid));
    fusec_argument argument = {FUSEC_ARG_TRACKED, .tracked = row};
    check(fusec_tensor_call(sigmoid, &argument, 1, &y, 1, NULL));

    check(fusec_tensor_access(y, cpu, FUSEC_ACCESS_READ, &memory));
    const float *values = memory.data;
    const char *label = fusec_tensor_attribute(y, "label");
    printf("%s: %.3f %.3f %.3f\n", label, values[0], values[1], values[2]);

    fusec_tensor_free(y);
    fusec_tensor_free(row);
    fusec_tensor_free(x);
    fusec_function_free(sigmoid);
    return 0;
}
