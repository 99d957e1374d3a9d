# For find_package(fusec), which gives the target fusec::fusec.
find_path(FUSEC_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(NOT FUSEC_DLPACK_INCLUDE_DIR)
  set(fusec_FOUND FALSE)
  set(fusec_NOT_FOUND_MESSAGE "<fusec/fusec.h> needs <dlpack/dlpack.h>. Install libdlpack-dev.")
  return()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/fusec-targets.cmake)
set_property(TARGET fusec::fusec APPEND PROPERTY
             INTERFACE_INCLUDE_DIRECTORIES ${FUSEC_DLPACK_INCLUDE_DIR})
