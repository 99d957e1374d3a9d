fusec_component(fusec_ir SOURCES dtype.c USES fusec_support)
