cmake_policy(PUSH)
cmake_policy(VERSION 3.18...3.21)

# fusec_add_kernel(NAME FILE.fuse [FUNCTIONS name...] [INPUTS path...] [DIMS H=64...]
#                  [OPTIONS word...])
#
# Adds the static library NAME, whose users can include NAME.h. OPTIONS go to `fusec build` as they
# are. Paths are relative to the current source folder.
function(fusec_add_kernel name source)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "FUNCTIONS;INPUTS;DIMS;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "fusec_add_kernel(${name}) does not know: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT arg_OPTIONS MATCHES "--target|--cpu")
    message(FATAL_ERROR "To cross-compile, give fusec_add_kernel(${name}) the OPTIONS --target "
                        "or --cpu.")
  endif()

  get_filename_component(source "${source}" ABSOLUTE)
  set(files "${source}")
  set(words "${source}")
  foreach(input IN LISTS arg_INPUTS)
    get_filename_component(input "${input}" ABSOLUTE)
    list(APPEND files "${input}")
    list(APPEND words "--inputs=${input}")
  endforeach()
  list(TRANSFORM arg_FUNCTIONS PREPEND --fn=)
  list(TRANSFORM arg_DIMS PREPEND --dim=)

  # Only `fusec build` knows what is imported. Before CMake 3.20, only Ninja can be told.
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.fusec")
  set(stem "${folder}/${name}")
  set(depfile "")
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.20 OR CMAKE_GENERATOR MATCHES Ninja)
    set(depfile DEPFILE "${stem}.d")
  endif()
  add_custom_command(OUTPUT "${stem}.o" "${stem}.h"
                     COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
                     COMMAND fusec::command build ${words} ${arg_FUNCTIONS} ${arg_DIMS}
                             ${arg_OPTIONS} --depfile "${stem}.d" -o "${stem}.o"
                     DEPENDS fusec::command ${files}
                     ${depfile}
                     WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
                     COMMENT "Building the kernel ${name}"
                     VERBATIM)

  add_library(${name} STATIC "${stem}.o" "${stem}.h")
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if("C" IN_LIST languages)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  else()
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endfunction()

cmake_policy(POP)
