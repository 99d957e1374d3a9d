// WAV files of one channel of 16-bit samples.
#ifndef PEDAL_WAV_H
#define PEDAL_WAV_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    uint32_t rate, samples;
} WavFormat;

// Reads up to the first sample. False if this is no such file.
bool wav_read_format(FILE *file, WavFormat *format);
void wav_write_format(FILE *file, WavFormat format);

// False if the file ends too soon. A failure to write shows in ferror.
bool wav_read(FILE *file, float *samples, int count);
void wav_write(FILE *file, const float *samples, int count);

#endif
