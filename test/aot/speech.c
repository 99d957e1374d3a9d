// Calls the speech model that .ci/run builds: speech detect|listen < ELEMENTS > PROBABILITIES
#include "vad.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static union {
    float features[1 << 20];
    int16_t audio[1 << 21];
} input;
static float speech[1 << 13];

int main(int argc, char **argv) {
    int listens = argc > 1 && strcmp(argv[1], "listen") == 0;
    size_t step = listens ? sizeof(int16_t) : 128 * sizeof(float), count = 0;
    int64_t size = (int64_t)fread(&input, step, sizeof input / step, stdin);
    size_t bytes = (listens ? vad_listen_scratch_bytes : vad_detect_scratch_bytes)(size);
    void *scratch = malloc(bytes);
    if (vad_init_scratch(scratch, bytes) ||
        (listens ? vad_listen_result_counts : vad_detect_result_counts)(size, &count) ||
        (listens ? vad_listen(scratch, size, input.audio, speech)
                 : vad_detect(scratch, size, input.features, speech)))
        return 1;
    free(scratch);
    return fwrite(speech, sizeof(float), count, stdout) != count;
}
