#include "wav.h"

#include <string.h>

enum { PCM = 1, FORMAT_BYTES = 16, SAMPLE_BYTES = 2, FULL_SCALE = 32768 };

// Past the end of the file this gives nonsense, and feof tells.
static uint32_t read_number(FILE *file, int bytes) {
    uint32_t number = 0;
    for (int i = 0; i < bytes; i++)
        number |= (uint32_t)(getc(file) & 0xff) << 8 * i;
    return number;
}

static void write_number(FILE *file, uint32_t number, int bytes) {
    for (int i = 0; i < bytes; i++)
        (void)putc((int)(number >> 8 * i & 0xff), file);
}

static bool read_rate(FILE *file, uint32_t *rate) {
    uint32_t coding = read_number(file, 2), channels = read_number(file, 2);
    *rate = read_number(file, 4);
    read_number(file, 4); // bytes a second
    read_number(file, 2); // and a frame
    return read_number(file, 2) == 8 * SAMPLE_BYTES && coding == PCM && channels == 1;
}

bool wav_read_format(FILE *file, WavFormat *format) {
    char start[12], name[4];
    if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, "RIFF", 4) != 0 ||
        memcmp(start + 8, "WAVE", 4) != 0)
        return false;
    bool is_ours = false;
    while (fread(name, sizeof name, 1, file) == 1) {
        uint32_t bytes = read_number(file, 4);
        if (memcmp(name, "data", 4) == 0) {
            format->samples = bytes / SAMPLE_BYTES;
            return is_ours;
        }
        if (memcmp(name, "fmt ", 4) == 0 && bytes >= FORMAT_BYTES) {
            is_ours = read_rate(file, &format->rate);
            bytes -= FORMAT_BYTES;
        }
        if (fseek(file, (long)bytes + bytes % 2, SEEK_CUR) != 0)
            return false;
    }
    return false;
}

void wav_write_format(FILE *file, WavFormat format) {
    (void)fputs("RIFF", file);
    write_number(file, 36 + format.samples * SAMPLE_BYTES, 4);
    (void)fputs("WAVEfmt ", file);
    write_number(file, FORMAT_BYTES, 4);
    write_number(file, PCM, 2);
    write_number(file, 1, 2);
    write_number(file, format.rate, 4);
    write_number(file, format.rate * SAMPLE_BYTES, 4);
    write_number(file, SAMPLE_BYTES, 2);
    write_number(file, 8 * SAMPLE_BYTES, 2);
    (void)fputs("data", file);
    write_number(file, format.samples * SAMPLE_BYTES, 4);
}

bool wav_read(FILE *file, float *samples, int count) {
    for (int i = 0; i < count; i++)
        samples[i] = (float)(int16_t)read_number(file, SAMPLE_BYTES) / FULL_SCALE;
    return !feof(file) && !ferror(file);
}

void wav_write(FILE *file, const float *samples, int count) {
    for (int i = 0; i < count; i++) {
        float level = samples[i] * FULL_SCALE + (samples[i] < 0 ? -0.5F : 0.5F);
        level = level < INT16_MAX ? level : INT16_MAX;
        level = level > INT16_MIN ? level : INT16_MIN;
        write_number(file, (uint16_t)(int16_t)level, SAMPLE_BYTES);
    }
}
