// What the glue asks of the processor itself.
#include "aot/glue.h"

#include <string.h>

// A level needs all of these bits. They are those of the x86-64 psABI, with the registers that the
// system saves (XCR0).
static const char X86_LEVEL[] =
    "define internal { i32, i32, i32, i32 } @machine.cpuid(i32 %leaf) alwaysinline {\n"
    "  %all = call { i32, i32, i32, i32 } asm sideeffect \"cpuid\",\n"
    "         \"={ax},={bx},={cx},={dx},{ax},{cx}\"(i32 %leaf, i32 0)\n"
    "  ret { i32, i32, i32, i32 } %all\n"
    "}\n"
    "define internal i1 @machine.has(i32 %word, i32 %bits) alwaysinline {\n"
    "  %found = and i32 %word, %bits\n"
    "  %has_all = icmp eq i32 %found, %bits\n"
    "  ret i1 %has_all\n"
    "}\n"
    "define internal i64 @machine.level() noinline {\n"
    "  %leaf0 = call { i32, i32, i32, i32 } @machine.cpuid(i32 0)\n"
    "  %last_leaf = extractvalue { i32, i32, i32, i32 } %leaf0, 0\n"
    "  %has_leaf7 = icmp uge i32 %last_leaf, 7\n"
    "  %leaf1 = call { i32, i32, i32, i32 } @machine.cpuid(i32 1)\n"
    "  %basic = extractvalue { i32, i32, i32, i32 } %leaf1, 2\n"
    // SSE3, SSSE3, FMA, CX16, SSE4.1, SSE4.2, MOVBE, POPCNT, XSAVE, OSXSAVE, AVX and F16C.
    "  %has_basic = call i1 @machine.has(i32 %basic, i32 u0x3cd83201)\n"
    "  %is_modern = and i1 %has_leaf7, %has_basic\n"
    "  br i1 %is_modern, label %modern, label %old\n"
    "old:\n"
    "  ret i64 1\n"
    "modern:\n"
    "  %xcr0 = call { i32, i32 } asm sideeffect \"xgetbv\", \"={ax},={dx},{cx}\"(i32 0)\n"
    "  %saved = extractvalue { i32, i32 } %xcr0, 0\n"
    "  %leaf7 = call { i32, i32, i32, i32 } @machine.cpuid(i32 7)\n"
    "  %wide = extractvalue { i32, i32, i32, i32 } %leaf7, 1\n"
    "  %extended = call { i32, i32, i32, i32 } @machine.cpuid(i32 u0x80000001)\n"
    "  %extra = extractvalue { i32, i32, i32, i32 } %extended, 2\n"
    "  %saves_ymm = call i1 @machine.has(i32 %saved, i32 u0x06)\n"
    "  %has_avx2 = call i1 @machine.has(i32 %wide, i32 u0x128)\n"  // with BMI1 and BMI2
    "  %has_lzcnt = call i1 @machine.has(i32 %extra, i32 u0x21)\n" // with LAHF
    "  %runs_avx2 = and i1 %saves_ymm, %has_avx2\n"
    "  %is_v3 = and i1 %runs_avx2, %has_lzcnt\n"
    "  %saves_zmm = call i1 @machine.has(i32 %saved, i32 u0xe6)\n"
    "  %has_avx512 = call i1 @machine.has(i32 %wide, i32 u0xd0030000)\n" // F, DQ, CD, BW and VL
    "  %is_v4 = and i1 %saves_zmm, %has_avx512\n"
    "  %high = select i1 %is_v4, i64 4, i64 3\n"
    "  %level = select i1 %is_v3, i64 %high, i64 1\n"
    "  ret i64 %level\n"
    "}";

// The register that holds the floating-point mode, and what its bits must be: as in
// runtime/float_mode.h, rounding to nearest, with no traps, and subnormals flushed where they can
// be.
typedef struct {
    const char *architecture;
    const char *type, *declarations;
    const char *read, *write; // of %mode
    unsigned bits, wanted;
} FloatMode;

static const FloatMode FLOAT_MODES[] = {
    {"x86_64", "i32",
     "declare void @llvm.x86.sse.stmxcsr(ptr)\ndeclare void @llvm.x86.sse.ldmxcsr(ptr)",
     "%at = alloca i32\ncall void @llvm.x86.sse.stmxcsr(ptr %at)\n%mode = load i32, ptr %at",
     "%at = alloca i32\nstore i32 %mode, ptr %at\ncall void @llvm.x86.sse.ldmxcsr(ptr %at)", 0xffc0,
     0x9fc0},
    {"aarch64", "i64",
     "declare i64 @llvm.aarch64.get.fpcr()\ndeclare void @llvm.aarch64.set.fpcr(i64)",
     "%mode = call i64 @llvm.aarch64.get.fpcr()", "call void @llvm.aarch64.set.fpcr(i64 %mode)",
     0x1c09f00, 0x1000000},
    // Also without the other format of halves, and the default NaN.
    {"thumbv7em", "i32", "declare i32 @llvm.arm.get.fpscr()\ndeclare void @llvm.arm.set.fpscr(i32)",
     "%mode = call i32 @llvm.arm.get.fpscr()", "call void @llvm.arm.set.fpscr(i32 %mode)",
     0x7c00000, 0x1000000},
    // Only the rounding, numbered as C's FLT_ROUNDS.
    {"riscv64", "i32", "declare i32 @llvm.get.rounding()\ndeclare void @llvm.set.rounding(i32)",
     "%mode = call i32 @llvm.get.rounding()", "call void @llvm.set.rounding(i32 %mode)", 7, 1},
    {"wasm32", "i32", "", "%mode = add i32 0, 0", "", 0, 0},
};

// Writing the mode stalls the processor, so that is left out when the mode is already right.
static void define_switch(Glue *glue, const FloatMode *mode, bool entering) {
    const char *type = mode->type;
    glue_line(glue, "define internal void @machine.%s(ptr %%kept) alwaysinline {",
              entering ? "enter" : "leave");
    if (entering)
        glue_line(glue, "%%own = call %s @machine.mode()\nstore %s %%own, ptr %%kept", type, type);
    else
        glue_line(glue, "%%own = load %s, ptr %%kept", type);
    glue_line(glue, "%%bits = and %s %%own, %u", type, mode->bits);
    glue_line(glue, "%%wrong = xor %s %%bits, %u", type, mode->wanted);
    glue_line(glue, "%%right = xor %s %%own, %%wrong", type);
    glue_line(glue, "%%is_right = icmp eq %s %%wrong, 0", type);
    glue_line(glue, "br i1 %%is_right, label %%done, label %%write\nwrite:");
    glue_line(glue, "call void @machine.set_mode(%s %s)", type, entering ? "%right" : "%own");
    glue_line(glue, "br label %%done\ndone:\nret void\n}");
}

void glue_define_machine(Glue *glue) {
    const char *architecture = backend_platform(glue->build->baseline).architecture;
    if (strcmp(architecture, "x86_64") == 0 && target_level(VEC_LAST(glue->build->targets)) > 1)
        glue_line(glue, "%s", X86_LEVEL);
    else
        glue_line(glue, "define internal i64 @machine.level() alwaysinline {\nret i64 1\n}");

    const FloatMode *mode = FLOAT_MODES;
    while (strcmp(mode->architecture, architecture) != 0)
        mode++;
    glue_line(glue, "%s", mode->declarations);
    glue_line(glue, "define internal %s @machine.mode() alwaysinline {\n%s\nret %s %%mode\n}",
              mode->type, mode->read, mode->type);
    glue_line(glue, "define internal void @machine.set_mode(%s %%mode) alwaysinline {", mode->type);
    glue_line(glue, "%s\nret void\n}", mode->write);
    define_switch(glue, mode, true);
    define_switch(glue, mode, false);
}
