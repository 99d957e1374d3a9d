if(NOT FUSEC_PYTHON)
  fusec_tests_off("differential tests" "Python with NumPy (python3-numpy)")
  return()
endif()

# The library, with the linker putting our functions between its parts.
set(sources machine.c narrow.c noise.c plans.c team.c)
add_library(differential MODULE $<TARGET_OBJECTS:fusec_runtime> ${sources})
target_link_libraries(differential PRIVATE fusec_runtime fusec_llvm_library m)
set(wrapped backend_host_target barrier_wait compiler_make_variant variant_cache_prepared
            item_parallel_work item_work pipeline_compile interpreter_create saved_dtype
            run_node LLVMTargetMachineOptionsSetCodeGenOptLevel pass_simplify
            pass_cse pass_invariants pass_block pass_hoist pass_sink pass_split pass_contract
            pass_linear pass_layouts)
foreach(function ${wrapped})
  target_link_options(differential PRIVATE LINKER:--wrap=${function})
endforeach()

if(NOT FUSEC_SANITIZE)
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -ffunction-sections)
  target_link_options(differential PRIVATE LINKER:--gc-sections)
  add_test(NAME differential.judgement
           COMMAND ${PROJECT_SOURCE_DIR}/test/python/run numpy ${CMAKE_CURRENT_SOURCE_DIR}
                   -p no:cacheprovider)
  list(JOIN wrapped "," names)
  set(environment DIFFERENTIAL_LIBRARY=$<TARGET_FILE:differential> DIFFERENTIAL_WRAPPED=${names}
                  PYTHONDONTWRITEBYTECODE=1)
  set_tests_properties(differential.judgement PROPERTIES ENVIRONMENT "${environment}")
endif()

set(cases 40)
if(FUSEC_SANITIZE)
  set(cases 12)
endif()
set(run ${FUSEC_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py --library $<TARGET_FILE:differential>)
add_test(NAME differential COMMAND ${run} --count ${cases})
if(TARGET gpu_sim AND NOT FUSEC_SANITIZE)
  add_test(NAME differential.gpu COMMAND ${FUSEC_GPU_SIM} ${run} --gpu --count 8)
  add_test(NAME differential.chunks.gpu
           COMMAND ${FUSEC_GPU_SIM} ${PROJECT_SOURCE_DIR}/test/python/run numpy
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_chunks.py -p no:cacheprovider
                   -k "affine or test_biquad or lengths")
  set_tests_properties(differential.chunks.gpu PROPERTIES ENVIRONMENT "${environment}")
endif()

# AddressSanitizer must be the first library in a process. Python itself leaks.
if(FUSEC_SANITIZE MATCHES address)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                  OUTPUT_VARIABLE asan OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libstdc++.so
                  OUTPUT_VARIABLE cxx OUTPUT_STRIP_TRAILING_WHITESPACE)
  set_tests_properties(differential PROPERTIES
                       ENVIRONMENT "LD_PRELOAD=${asan}:${cxx};ASAN_OPTIONS=detect_leaks=0")
elseif(FUSEC_SANITIZE MATCHES thread)
  set_tests_properties(differential PROPERTIES DISABLED TRUE) # Python cannot load it
endif()
