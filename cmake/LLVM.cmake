# Finds LLVM through llvm-config, which unlike LLVM's own package needs no C++ compiler.
#
# Gives the target fusec_llvm_library and the variables FUSEC_LLVM_VERSION, FUSEC_LLVM_MAJOR,
# FUSEC_LLVM_PREFIX and FUSEC_LLVM_BINDIR.
find_program(FUSEC_LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22
                                     llvm-config
             DOC "The llvm-config of the LLVM to use, such as llvm-config-22")
option(FUSEC_STATIC_LLVM "Link LLVM statically, with its symbols hidden" OFF)

if(NOT FUSEC_LLVM_CONFIG)
  message(FATAL_ERROR "No llvm-config was found. Install llvm-19-dev, or set FUSEC_LLVM_CONFIG.")
endif()

# A bare name given with -D is looked up on the PATH.
function(fusec_ask_llvm variable)
  set(program ${FUSEC_LLVM_CONFIG})
  if(NOT EXISTS ${program})
    get_filename_component(program ${program} NAME)
  endif()
  execute_process(COMMAND ${program} ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE answer
                  ERROR_VARIABLE error OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${program} ${ARGN} failed (${status}): ${error}")
  endif()
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()

fusec_ask_llvm(FUSEC_LLVM_VERSION --version)
fusec_ask_llvm(FUSEC_LLVM_PREFIX --prefix)
fusec_ask_llvm(FUSEC_LLVM_BINDIR --bindir)
string(REGEX MATCH "^[0-9]+" FUSEC_LLVM_MAJOR ${FUSEC_LLVM_VERSION})
if(FUSEC_LLVM_MAJOR LESS 19)
  message(FATAL_ERROR "${FUSEC_LLVM_CONFIG} is LLVM ${FUSEC_LLVM_VERSION}, but 19 or later is "
                      "needed. Install llvm-19-dev, or set FUSEC_LLVM_CONFIG.")
endif()
message(STATUS "Using LLVM ${FUSEC_LLVM_VERSION} in ${FUSEC_LLVM_PREFIX}")

function(fusec_define_llvm_library)
  fusec_ask_llvm(headers --includedir)
  if(NOT EXISTS ${headers}/llvm-c/Core.h)
    message(FATAL_ERROR "LLVM's headers are missing. Install llvm-${FUSEC_LLVM_MAJOR}-dev.")
  endif()
  add_library(fusec_llvm_library INTERFACE IMPORTED GLOBAL)
  target_include_directories(fusec_llvm_library INTERFACE ${headers})

  if(FUSEC_STATIC_LLVM)
    set(components orcjit passes irreader x86codegen x86asmparser aarch64codegen armcodegen
                   riscvcodegen webassemblycodegen)
    fusec_ask_llvm(libraries --link-static --libfiles ${components})
    fusec_ask_llvm(system --link-static --system-libs ${components})
    fusec_ask_llvm(names --link-static --libnames ${components})
    string(REPLACE " " ":" names "${names}")
    target_link_options(fusec_llvm_library INTERFACE LINKER:--exclude-libs,${names}
                        LINKER:--gc-sections)
    # Its C++ library too, which could otherwise shut out a later one that the process needs.
    string(APPEND libraries " -l:libstdc++.a -Wl,--as-needed ${system}")
  else()
    fusec_ask_llvm(libraries --link-shared --libfiles)
  endif()
  separate_arguments(libraries UNIX_COMMAND "${libraries}")
  target_link_libraries(fusec_llvm_library INTERFACE ${libraries})
endfunction()
fusec_define_llvm_library()
