kiln_layer(ir kiln_support)
# `kiln verify` spends its time in one plain loop there, which -O2 leaves scalar.
set_source_files_properties(reference.c PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
