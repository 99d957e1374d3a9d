fusec_component(fusec_passes
  SOURCES pipeline.c
          graph/composites.c graph/conditions.c graph/contract.c graph/cse.c graph/dce.c
          graph/flops.c graph/flushing.c graph/hoist.c graph/invariants.c graph/layouts.c
          graph/lengths.c graph/long_scatters.c graph/masks.c graph/narrow.c graph/primal.c
          graph/products.c graph/matrix_states.c graph/simplify.c graph/sink.c
          graph/split_reductions.c graph/step_dependence.c graph/time_blocks.c graph/totals.c
          attention/attention.c attention/chunks.c attention/match.c attention/products.c
          autodiff/adjoint.c autodiff/checkpoint.c autodiff/gradient.c autodiff/join_lookups.c
          autodiff/last_steps.c autodiff/reach.c autodiff/residuals.c autodiff/rules.c
          autodiff/constant_states.c autodiff/linearity.c autodiff/scan.c autodiff/tangent.c
          batch/batch.c batch/rules.c batch/varying.c
          linear/carry.c linear/choice.c linear/compose.c linear/linear.c linear/node_map.c
          linear/prepare.c linear/recurrence.c linear/spread.c linear/steps.c
          origins/codes.c origins/origins.c
          quantize/quantize.c quantize/weights.c
          products/column_blocks.c products/expand.c products/operands.c products/transpose.c
          products/wide_values.c
          fusion/epilogues.c fusion/fusion.c fusion/library_calls.c fusion/reductions.c
          fusion/rings.c fusion/scalars.c fusion/scans.c fusion/stages.c
          schedule/allocate.c schedule/buffer.c schedule/hoist_packing.c schedule/in_place.c
          schedule/loop_nest.c schedule/print.c schedule/schedule.c schedule/stage.c
          schedule/synchronize.c schedule/tiled_axes.c schedule/verify.c schedule/view_index.c
          lower/addresses.c lower/program.c lower/reductions.c lower/terms.c
          cpu/branches.c cpu/kernels.c cpu/local_buffers.c cpu/lower.c cpu/lower_float_mode.c
          cpu/lower_folds.c cpu/lower_multiply_add.c cpu/lower_product.c cpu/lower_stacks.c
          cpu/lower_stage.c cpu/lower_transposes.c cpu/policy.c cpu/prefetch.c cpu/register_tile.c
          cpu/stacks.c cpu/subnormals.c cpu/tile.c cpu/transposes.c cpu/vectorize.c
          gpu/batch_loads.c gpu/blas_operands.c gpu/cost_model.c gpu/distribute.c
          gpu/fragments.c gpu/idle_scans.c gpu/kernels.c gpu/launches.c gpu/lower.c
          gpu/lower_epilogue.c gpu/lower_fragments.c gpu/lower_points.c gpu/lower_stage.c
          gpu/on_chip.c gpu/online_softmax.c gpu/pairs.c gpu/policy.c gpu/prefetch.c gpu/recurrence.c
          gpu/residence.c gpu/streamed.c gpu/teams.c gpu/tile.c
  USES fusec_ir)
