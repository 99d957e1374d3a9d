# Only oneDNN's headers are needed to build. The library itself is loaded on demand.
option(FUSEC_ONEDNN "Run convolutions in oneDNN where that is faster, if it is found" ON)
if(FUSEC_ONEDNN)
  find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl.h)
endif()
if(FUSEC_ONEDNN AND ONEDNN_INCLUDE_DIR)
  fusec_component(fusec_onednn SOURCES api.c convolution.c descriptors.c
                  USES fusec_support Threads::Threads ${CMAKE_DL_LIBS})
  target_include_directories(fusec_onednn SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
else()
  message(STATUS "oneDNN is off: it needs FUSEC_ONEDNN and its headers (libdnnl-dev)")
  fusec_component(fusec_onednn SOURCES absent.c USES fusec_support)
endif()
