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

Inst *math_random(Math *m, Inst *seed, Inst *stream, Inst *position) {
    Inst *block = shift(m, MACHINE_SHR, position, 2);
    Inst *words[4] = {block, high_word(m, block), stream, NULL};
    words[3] = high_word(m, stream);
    Inst *key[2] = {seed, high_word(m, seed)};
    for (int i = 0; i < ROUNDS; i++)
        philox_round(m, words, key);

    Inst *even = bit_is_clear(m, position, 1);
    Inst *first = choose(m, even, words[0], words[1]);
    Inst *second = choose(m, even, words[2], words[3]);
    Inst *word = cast_to(m, choose(m, bit_is_clear(m, position, 2), first, second), DTYPE_I32);
    Inst *top = cast_to(m, shift(m, MACHINE_SHR, word, 8), DTYPE_F32);
    return mul(m, top, real(m, top, 0x1p-24));
}
