# These are part of fusec_runtime, whose calls and tensors they both serve and use.
set(sources absent.c)
if(FUSEC_HAS_CUDA)
  set(sources actions.c card.c cublas.c driver.c executor.c faults.c gpus.c graphs.c memory.c
              module.c queue.c uses.c)
  target_include_directories(fusec_runtime SYSTEM PRIVATE
                             $<TARGET_PROPERTY:fusec_cuda_headers,INTERFACE_INCLUDE_DIRECTORIES>)
endif()
target_sources(fusec_runtime PRIVATE plan.c ${sources})
