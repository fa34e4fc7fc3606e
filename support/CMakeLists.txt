kiln_layer(support PkgConfig::sleef PkgConfig::xxhash m)
kiln_compiler_part(support tensor_file.c PkgConfig::zip)
