cmake_minimum_required(VERSION 3.18)
project(fusec VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "A JIT kernel-fusion compiler for elementwise and recurrent ops")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

include(cmake/Components.cmake)
include(cmake/LLVM.cmake)

add_subdirectory(support)
add_subdirectory(ir)
add_subdirectory(frontend)
add_subdirectory(passes)
add_subdirectory(codegen)
add_subdirectory(runtime/files)
add_subdirectory(runtime)
add_subdirectory(tools/fusec)
add_subdirectory(python)
if(SKBUILD)
  return() # a wheel holds only the package and the command
endif()

add_executable(example_stream examples/stream.c)
target_link_libraries(example_stream PRIVATE fusec::fusec)
add_executable(example_builder examples/gru_selu_builder.c)
target_link_libraries(example_builder PRIVATE fusec::fusec m)
add_executable(example_tensors examples/tensors.c)
target_link_libraries(example_tensors PRIVATE fusec::fusec)
add_executable(example_train examples/train_char_model.c)
target_compile_definitions(example_train PRIVATE FUSEC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(example_train PRIVATE fusec::fusec m)
add_subdirectory(bench)
include(cmake/Install.cmake)

enable_testing()
add_subdirectory(test)
