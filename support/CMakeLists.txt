kiln_layer(support PkgConfig::sleef PkgConfig::xxhash PkgConfig::zip m)
