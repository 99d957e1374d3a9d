if(NOT FUSEC_PYTHON)
  fusec_tests_off("tests of the public surface" "Python with NumPy (python3-numpy)")
  return()
endif()

# The Python package's parts are among its own tests, which also run on the wheel.
add_test(NAME surface
         COMMAND ${PROJECT_SOURCE_DIR}/test/isolated ${FUSEC_PYTHON} -B
                 ${CMAKE_CURRENT_SOURCE_DIR}/check.py --build ${PROJECT_BINARY_DIR}
                 c command environment language numbers)
set_tests_properties(surface PROPERTIES ENVIRONMENT
                     "CC=${CMAKE_C_COMPILER};CPATH=${DLPACK_INCLUDE_DIR}")
