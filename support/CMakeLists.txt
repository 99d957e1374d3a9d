fusec_component(fusec_support SOURCES job.c memory.c table.c text.c vec.c USES m)
