fusec_embed(cpu/helpers.ll helpers.inc)
fusec_embed(cuda/host.in cuda_host.inc)

fusec_component(fusec_aot
  SOURCES bounds.c checks.c header.c reads.c routine.c state.c weights.c
          cpu/archive.c cpu/bake.c cpu/compile.c cpu/cpu.c cpu/glue.c cpu/glue_call.c
          cpu/glue_machine.c cpu/glue_state.c cpu/header.c cpu/instructions.c cpu/interface.c
          cpu/report.c cpu/shared_library.c cuda/cuda.c cuda/data.c cuda/host.c
  USES fusec_frontend fusec_passes fusec_codegen fusec_ptx)
target_include_directories(fusec_aot PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(fusec_aot PRIVATE FUSEC_VERSION="${PROJECT_VERSION}")
