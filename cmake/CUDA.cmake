# Only the CUDA toolkit's headers are needed to build. Its libraries are loaded on demand.
#
# Gives FUSEC_HAS_CUDA and FUSEC_HAS_CUDNN, and with the first the target fusec_cuda_headers.
option(FUSEC_CUDA "Run on NVIDIA GPUs, if the CUDA toolkit's headers are found" ON)
option(FUSEC_CUDNN "Run convolutions, pooling and LRN in cuDNN, if its headers are found" ON)

set(FUSEC_HAS_CUDA OFF)
set(FUSEC_HAS_CUDNN OFF)
if(FUSEC_CUDA)
  find_path(CUDA_INCLUDE_DIR nvrtc.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda
            PATH_SUFFIXES include)
endif()
if(NOT FUSEC_CUDA OR NOT EXISTS ${CUDA_INCLUDE_DIR}/cuda.h
   OR NOT EXISTS ${CUDA_INCLUDE_DIR}/cublas_v2.h)
  message(STATUS "CUDA is off: it needs FUSEC_CUDA and the headers of the driver, NVRTC and cuBLAS")
  return()
endif()
set(FUSEC_HAS_CUDA ON)
add_library(fusec_cuda_headers INTERFACE IMPORTED GLOBAL)
target_include_directories(fusec_cuda_headers INTERFACE ${CUDA_INCLUDE_DIR})

if(FUSEC_CUDNN)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDA_INCLUDE_DIR}) # new in cuDNN 9
endif()
if(FUSEC_CUDNN AND CUDNN_INCLUDE_DIR)
  set(FUSEC_HAS_CUDNN ON)
  target_include_directories(fusec_cuda_headers INTERFACE ${CUDNN_INCLUDE_DIR})
else()
  message(STATUS "cuDNN is off: it needs FUSEC_CUDNN and the headers of cuDNN 9")
endif()
