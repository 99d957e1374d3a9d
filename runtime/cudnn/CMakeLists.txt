# These are part of fusec_runtime, as runtime/cuda is. Only cuDNN's headers are needed to build.
set(sources absent.c)
if(FUSEC_HAS_CUDNN)
  set(sources algorithms.c api.c run.c session.c)
elseif(FUSEC_HAS_CUDA)
  list(APPEND sources run_absent.c)
endif()
target_sources(fusec_runtime PRIVATE choice.c operation.c ${sources})
