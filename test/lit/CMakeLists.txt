# The first python3 on PATH is often a private one, without the system's NumPy.
if(NOT FUSEC_PYTHON)
  find_program(python_on_path python3)
  foreach(python ${python_on_path} /usr/bin/python3)
    execute_process(COMMAND ${python} -c "import numpy" RESULT_VARIABLE failed
                    OUTPUT_QUIET ERROR_QUIET)
    if(NOT failed)
      set(FUSEC_PYTHON ${python} CACHE FILEPATH "A Python with NumPy, for the tests" FORCE)
      break()
    endif()
  endforeach()
endif()
if(NOT FUSEC_PYTHON)
  fusec_tests_off("LIT tests" "Python with NumPy (python3-numpy)")
  return()
endif()

# Debian keeps lit in a different place for each version of LLVM.
set(llvm_folders ${FUSEC_LLVM_BINDIR} ${FUSEC_LLVM_BINDIR}/../build/utils/lit)
find_program(FUSEC_FILECHECK FileCheck HINTS ${llvm_folders})
find_file(FUSEC_LIT NAMES lit.py lit HINTS ${llvm_folders} NO_DEFAULT_PATH)
find_program(FUSEC_LIT lit)
if(NOT FUSEC_FILECHECK OR NOT FUSEC_LIT)
  fusec_tests_off("LIT tests" "lit and FileCheck (llvm-${FUSEC_LLVM_MAJOR}-tools)")
  return()
endif()

get_filename_component(llvm_tools ${FUSEC_FILECHECK} DIRECTORY)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

# One test, lit.FOLDER, for each folder here.
file(GLOB entries RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *)
foreach(entry ${entries})
  if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${entry} AND NOT entry MATCHES "^(Inputs|__)")
    add_test(NAME lit.${entry}
             COMMAND ${FUSEC_PYTHON} ${FUSEC_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}/${entry})
  endif()
endforeach()
