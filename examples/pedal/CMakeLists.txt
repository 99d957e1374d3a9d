cmake_minimum_required(VERSION 3.20)
project(pedal C)

find_package(fusec REQUIRED COMPONENTS kernels)
set(WEIGHTS ${PROJECT_BINARY_DIR}/weights.safetensors CACHE FILEPATH "What train.py has saved")
fusec_add_kernel(pedal pedal.fuse INPUTS ${WEIGHTS} DIMS B=1)

add_executable(play main.c wav.c)
target_link_libraries(play PRIVATE pedal)
