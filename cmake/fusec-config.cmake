# For find_package(fusec). The component `kernels` is the command and fusec_add_kernel(), and
# `library` is the targets fusec::fusec and fusec::fusec_static. The default is both.
if(NOT fusec_FIND_COMPONENTS)
  set(fusec_FIND_COMPONENTS kernels library)
  set(fusec_FIND_REQUIRED_library TRUE)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/fusec-command.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/fusec-add-kernel.cmake)
set(fusec_kernels_FOUND TRUE)

if("library" IN_LIST fusec_FIND_COMPONENTS)
  find_path(FUSEC_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
  if(FUSEC_DLPACK_INCLUDE_DIR)
    include(${CMAKE_CURRENT_LIST_DIR}/fusec-targets.cmake)
    set_property(TARGET fusec::fusec fusec::fusec_static APPEND PROPERTY
                 INTERFACE_INCLUDE_DIRECTORIES ${FUSEC_DLPACK_INCLUDE_DIR})
    set(fusec_library_FOUND TRUE)
  endif()
endif()

foreach(fusec_component IN LISTS fusec_FIND_COMPONENTS)
  if(fusec_FIND_REQUIRED_${fusec_component} AND NOT fusec_${fusec_component}_FOUND)
    set(fusec_FOUND FALSE)
    set(fusec_NOT_FOUND_MESSAGE "The components are `kernels` and `library`.")
    if(fusec_component STREQUAL "library")
      string(CONCAT fusec_NOT_FOUND_MESSAGE
             "<fusec/fusec.h> needs <dlpack/dlpack.h>. Install libdlpack-dev, or, if "
             "fusec_add_kernel() is enough, ask for COMPONENTS kernels.")
    endif()
  endif()
endforeach()
