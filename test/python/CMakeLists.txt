option(FUSEC_TEST_PYTORCH "Run the tests that need PyTorch, or report them as skipped" ON)

if(NOT TARGET fusec_python)
  fusec_tests_off("Python tests" "Python 3.11 or later, and its headers (python3-dev)")
  return()
endif()

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1)
if(FUSEC_SANITIZE MATCHES address)
  # Python is not built with the sanitizer, and does not free all that it has on exit.
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE asan
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND environment PRELOAD=${asan} ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc)
endif()
set(TEST_PYTHON_ENVIRONMENT ${environment} PARENT_SCOPE)

set(run ${PROJECT_SOURCE_DIR}/test/isolated ${CMAKE_CURRENT_SOURCE_DIR}/run)
set(pytorch_tests ${CMAKE_CURRENT_SOURCE_DIR}/pytorch)
add_test(NAME python.numpy
         COMMAND ${run} numpy ${CMAKE_CURRENT_SOURCE_DIR} --ignore ${pytorch_tests} --no-skips)
set_tests_properties(python.numpy PROPERTIES ENVIRONMENT "${environment}")
if(FUSEC_TEST_PYTORCH)
  add_test(NAME python.pytorch COMMAND ${run} torch ${pytorch_tests})
  set_tests_properties(python.pytorch PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
endif()
