// Philox4x32-10.
//
// Each 32-bit word lives in the low half of an i64, which is how vector units multiply 32 bits into
// 64. The high halves hold rubbish until a multiplication clears them.
#include "codegen/math/functions.h"

enum { ROUNDS = 10 };
static const int64_t MULTIPLIERS[2] = {0xd2511f53, 0xcd9e8d57};
static const int64_t KEY_STEPS[2] = {0x9e3779b9, 0xbb67ae85};

static Inst *high_word(Math *m, Inst *x) {
    return shift(m, MACHINE_SHR, x, 32);
}

static void philox_round(Math *m, Inst *words[4], Inst *key[2]) {
    Inst *products[2];
    for (size_t i = 0; i < 2; i++) {
        Inst *word = masked(m, words[2 * i], UINT32_MAX);
        products[i] = mul(m, word, integer(m, word, MULTIPLIERS[i]));
    }
    for (size_t i = 0; i < 2; i++) {
        Inst *keyed = bit_xor(m, words[2 * i + 1], key[i]);
        words[2 * i] = bit_xor(m, high_word(m, products[1 - i]), keyed);
        words[2 * i + 1] = products[1 - i];
        key[i] = add(m, key[i], integer(m, key[i], KEY_STEPS[i]));
    }
}

static Inst *bit_is_clear(Math *m, Inst *x, int64_t bit) {
    Inst *kept = masked(m, x, bit);
    return equal(m, kept, integer(m, x, 0));
}

static void philox(Math *m, Inst *seed, Inst *stream, Inst *block, Inst *words[DRAWS_A_BLOCK]) {
    words[0] = block;
    words[1] = high_word(m, block);
    words[2] = stream;
    words[3] = high_word(m, stream);
    Inst *key[2] = {seed, high_word(m, seed)};
    for (int i = 0; i < ROUNDS; i++)
        philox_round(m, words, key);
}

static Inst *uniform(Math *m, Inst *word) {
    Inst *top = cast_to(m, shift(m, MACHINE_SHR, word, 8), DTYPE_F32);
    return mul(m, top, real(m, top, 0x1p-24));
}

Inst *math_random(Math *m, Inst *seed, Inst *stream, Inst *position) {
    Inst *words[DRAWS_A_BLOCK];
    philox(m, seed, stream, shift(m, MACHINE_SHR, position, 2), words);
    Inst *even = bit_is_clear(m, position, 1);
    Inst *first = choose(m, even, words[0], words[1]);
    Inst *second = choose(m, even, words[2], words[3]);
    return uniform(m,
                   cast_to(m, choose(m, bit_is_clear(m, position, 2), first, second), DTYPE_I32));
}

Inst *math_random_run(Math *m, Inst *seed, Inst *stream, Inst *position) {
    LoopBuilder *builder = &m->builder;
    ValueType blocks = {DTYPE_I64, position->type.lanes / DRAWS_A_BLOCK};
    Inst *first = shift(m, MACHINE_SHR, loop_extract(builder, position, 0, 1), 2);
    Inst *block = add(m, first, loop_ramp(builder, blocks)), *words[DRAWS_A_BLOCK];
    seed = loop_extract(builder, seed, 0, blocks.lanes);
    philox(m, seed, loop_extract(builder, stream, 0, blocks.lanes), block, words);
    for (int i = 0; i < DRAWS_A_BLOCK; i++)
        words[i] = cast_to(m, words[i], DTYPE_I32);
    Inst *even = loop_zip(builder, words[0], words[2]);
    return uniform(m, loop_zip(builder, even, loop_zip(builder, words[1], words[3])));
}
