set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS helpers.ll)
file(READ helpers.ll bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT helpers.inc CONTENT "${bytes}\n")

fusec_component(fusec_aot
                SOURCES archive.c bake.c bounds.c cpu.c cpu_header.c edition.c glue.c glue_call.c
                        glue_machine.c glue_sizes.c header.c interface.c reads.c routine.c
                        shared_library.c weights.c
                USES fusec_frontend fusec_passes fusec_codegen)
target_include_directories(fusec_aot PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(fusec_aot PRIVATE FUSEC_VERSION="${PROJECT_VERSION}")
