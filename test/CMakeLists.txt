option(FUSEC_REQUIRE_TESTS "Fail, rather than leave tests out, when what they need is missing" OFF)

# fusec_tests_off(WHICH NEEDS) says that some tests cannot be built, and what they lack.
function(fusec_tests_off which needs)
  if(FUSEC_REQUIRE_TESTS)
    message(FATAL_ERROR "The ${which} need ${needs}")
  endif()
  message(STATUS "The ${which} are off: they need ${needs}")
endfunction()

add_subdirectory(unit)
add_subdirectory(gpu)
add_subdirectory(lit)
add_subdirectory(python)
add_subdirectory(aot)
add_subdirectory(cuda)
add_subdirectory(differential)
add_subdirectory(fuzz)
add_subdirectory(surface)
add_subdirectory(docs)

# The expected values were computed with NumPy, in float64.
add_test(NAME example_builder
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/isolated $<TARGET_FILE:example_builder>)
set_tests_properties(example_builder PROPERTIES PASS_REGULAR_EXPRESSION
                     "= -0\\.334 -1\\.06[01] 0\\.526 -0\\.068\n$")

add_test(NAME example_tensors
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/isolated $<TARGET_FILE:example_tensors>)
set_tests_properties(example_tensors PROPERTIES PASS_REGULAR_EXPRESSION
                     "^scores: 0\\.269 0\\.500 0\\.731\n$")

add_test(NAME example_train
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/isolated $<TARGET_FILE:example_train> --steps 100)
set_tests_properties(example_train PROPERTIES ENVIRONMENT FUSEC_NUM_THREADS=1
                     PASS_REGULAR_EXPRESSION "is below the text's bigram entropy"
                     FAIL_REGULAR_EXPRESSION "==ERROR: ")

if(FUSEC_PYTHON)
  add_test(NAME math_coefficients
           COMMAND ${FUSEC_PYTHON} ${PROJECT_SOURCE_DIR}/scripts/math_coefficients.py
                   --check ${PROJECT_SOURCE_DIR}/codegen/math/coefficients.h)
endif()

find_program(PKG_CONFIG_PROGRAM pkg-config)
find_program(CXX_PROGRAM c++)
if(PKG_CONFIG_PROGRAM AND CXX_PROGRAM)
  add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/isolated
           ${CMAKE_CURRENT_SOURCE_DIR}/install ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  if(FUSEC_SANITIZE)
    set(flags -fsanitize=${FUSEC_SANITIZE})
  endif()
  set_tests_properties(install PROPERTIES ENVIRONMENT "CC=${CMAKE_C_COMPILER};CFLAGS=${flags}")
else()
  fusec_tests_off("tests of an installed build" "pkg-config and a C++ compiler (pkg-config, g++)")
endif()
