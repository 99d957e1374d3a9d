find_package(Threads REQUIRED)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.cu)
file(READ prelude.cu bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(CONFIGURE OUTPUT prelude.inc CONTENT "${bytes}\n")

set(compiler nvrtc_absent.c)
if(FUSEC_HAS_CUDA)
  set(compiler nvrtc.c)
endif()
fusec_component(fusec_ptx
                SOURCES expressions.c gpus.c memory.c names.c nvidia.c sections.c source.c
                        statements.c unrolling.c uses.c ${compiler}
                USES fusec_ir Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(fusec_ptx PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
if(FUSEC_HAS_CUDA)
  target_link_libraries(fusec_ptx PRIVATE fusec_cuda_headers)
endif()
