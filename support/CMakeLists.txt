fusec_component(fusec_support SOURCES job.c memory.c suggestion.c table.c text.c vec.c USES m)
