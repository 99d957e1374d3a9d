fusec_component(fusec_support SOURCES job.c memory.c output.c suggestion.c table.c text.c vec.c
                USES m)
