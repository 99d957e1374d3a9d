// Plays a WAV file through the trained pedal, a block at a time: play IN.wav OUT.wav
#include "pedal.h"
#include "wav.h"

enum { BLOCK = 64, HIDDEN = 16 };

static bool stream(FILE *in, FILE *out, uint32_t samples) {
    static char scratch[PEDAL_PROCESS_SCRATCH_BYTES];
    float state[HIDDEN] = {0}, dry[BLOCK], wet[BLOCK];
    if (pedal_init_scratch(scratch, sizeof scratch) != PEDAL_OK)
        return false;
    for (uint32_t done = 0; done < samples; done += BLOCK) {
        int count = samples - done < BLOCK ? (int)(samples - done) : BLOCK;
        if (!wav_read(in, dry, count) ||
            pedal_process(scratch, count, dry, state, wet, state) != PEDAL_OK)
            return false;
        wav_write(out, wet, count);
    }
    return true;
}

static int fail(const char *problem, const char *detail) {
    (void)fprintf(stderr, "play: %s %s\n", problem, detail);
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return fail("expected", "IN.wav OUT.wav");
    WavFormat format;
    FILE *in = fopen(argv[1], "rb");
    if (!in || !wav_read_format(in, &format))
        return fail("cannot read one channel of 16-bit samples from", argv[1]);
    FILE *out = fopen(argv[2], "wbx");
    if (!out)
        return fail("cannot make the new file", argv[2]);
    wav_write_format(out, format);
    bool is_whole = stream(in, out, format.samples) && !ferror(out);
    if (fclose(out) == 0 && is_whole)
        return 0;
    (void)remove(argv[2]);
    return fail("could not play all of", argv[1]);
}
