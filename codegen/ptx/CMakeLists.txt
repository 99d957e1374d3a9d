find_package(Threads REQUIRED)

set(compiler nvrtc_absent.c)
if(FUSEC_HAS_CUDA)
  set(compiler nvrtc.c)
endif()
fusec_component(fusec_ptx SOURCES gpus.c nvidia.c ${compiler}
                USES fusec_ir Threads::Threads ${CMAKE_DL_LIBS})
if(FUSEC_HAS_CUDA)
  target_link_libraries(fusec_ptx PRIVATE fusec_cuda_headers)
endif()
