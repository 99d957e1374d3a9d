option(FUSEC_REQUIRE_TESTS "Fail, rather than leave tests out, when what they need is missing" OFF)

# fusec_tests_off(WHICH NEEDS) says that some tests cannot be built, and what they lack.
function(fusec_tests_off which needs)
  if(FUSEC_REQUIRE_TESTS)
    message(FATAL_ERROR "The ${which} need ${needs}")
  endif()
  message(STATUS "The ${which} are off: they need ${needs}")
endfunction()

add_subdirectory(unit)
add_subdirectory(lit)

if(FUSEC_PYTHON)
  add_test(NAME math_coefficients
           COMMAND ${FUSEC_PYTHON} ${PROJECT_SOURCE_DIR}/scripts/math_coefficients.py
                   --check ${PROJECT_SOURCE_DIR}/codegen/math/coefficients.h)
endif()
