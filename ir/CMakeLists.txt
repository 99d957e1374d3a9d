fusec_component(fusec_ir
  SOURCES dtype.c element.c ops.c
          size.c size_bounds.c size_evaluate.c size_map.c
          graph.c shape.c build.c rewrite.c rows.c
          graph_parse.c graph_print.c graph_verify.c shape_rules.c
          interpret.c interpret_array.c interpret_ops.c interpret_scalar.c interpret_scan.c
          loop.c loop_print.c loop_verify.c
  USES fusec_support)
