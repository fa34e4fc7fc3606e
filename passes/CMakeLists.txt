kiln_layer(passes kiln_ir kiln_targets)
