tilewise_sources(ISAS portable avx2 avx512 FILES exact.cpp lanes.cpp moments.cpp runs.cpp update.cpp)
# The arithmetic of partial sums is shared with the GPU, whose sources must lie in the package.
target_include_directories(tilewise_options INTERFACE ${PROJECT_SOURCE_DIR}/src/tilewise)
