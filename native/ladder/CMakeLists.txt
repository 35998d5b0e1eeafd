tilewise_sources(ISAS portable FILES multiply.cpp)
tilewise_sources(ISAS portable avx2 FILES naive.cpp tiled.cpp)
