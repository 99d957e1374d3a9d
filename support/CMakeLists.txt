find_package(Threads REQUIRED)
fusec_component(fusec_support
                SOURCES job.c memory.c output.c stack.c suggestion.c table.c text.c vec.c
                USES Threads::Threads m)
