fusec_component(fusec_ir SOURCES dtype.c USES fusec_support)
target_sources(fusec_ir PRIVATE element.c interpret.c interpret_array.c interpret_ops.c
                                interpret_scalar.c interpret_scan.c)
