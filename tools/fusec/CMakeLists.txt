add_executable(fusec_command arguments.c bench.c command_line.c inspect.c main.c print.c
                             random_data.c run.c save.c)
set_target_properties(fusec_command PROPERTIES OUTPUT_NAME fusec)
target_link_libraries(fusec_command PRIVATE fusec_runtime fusec_files)
