find_program(CXX_PROGRAM c++)
if(NOT FUSEC_PYTHON OR NOT CXX_PROGRAM)
  fusec_tests_off("tests of fusec build" "Python with NumPy and pytest, and a C++ compiler")
  return()
endif()

# Those in targets/ need emulators, and scripts/test-targets runs them.
add_test(NAME aot
         COMMAND ${PROJECT_SOURCE_DIR}/test/isolated ${PROJECT_SOURCE_DIR}/test/python/run numpy
                 ${CMAKE_CURRENT_SOURCE_DIR} --ignore ${CMAKE_CURRENT_SOURCE_DIR}/targets
                 --ignore ${CMAKE_CURRENT_SOURCE_DIR}/cuda)
set(environment "PATH=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}:$ENV{PATH};PYTHONDONTWRITEBYTECODE=1")
set_tests_properties(aot PROPERTIES ENVIRONMENT "${environment}")

# Python cannot load a sanitized library by itself.
if(NOT FUSEC_SANITIZE)
  add_test(NAME aot.random COMMAND ${FUSEC_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/random_builds.py
                                   --library $<TARGET_FILE:differential> --count 8)
  set_tests_properties(aot.random PROPERTIES ENVIRONMENT "${environment}")
endif()

if(TARGET gpu_sim)
  add_test(NAME aot.cuda
           COMMAND ${FUSEC_GPU_SIM} ${PROJECT_SOURCE_DIR}/test/isolated
                   ${PROJECT_SOURCE_DIR}/test/python/run numpy ${CMAKE_CURRENT_SOURCE_DIR}/cuda)
  set_tests_properties(aot.cuda PROPERTIES ENVIRONMENT
                       "${environment};CUDA_INCLUDE_DIR=${CUDA_INCLUDE_DIR}")
endif()
