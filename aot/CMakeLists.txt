fusec_embed(helpers.ll helpers.inc)
fusec_embed(cuda_host.in cuda_host.inc)

fusec_component(fusec_aot
                SOURCES archive.c bake.c bounds.c cpu.c cpu_header.c edition.c glue.c glue_call.c
                        glue_machine.c glue_sizes.c header.c interface.c reads.c routine.c
                        shared_library.c weights.c
                        cuda.c cuda_data.c cuda_host.c
                USES fusec_frontend fusec_passes fusec_codegen fusec_ptx)
target_include_directories(fusec_aot PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(fusec_aot PRIVATE FUSEC_VERSION="${PROJECT_VERSION}")
