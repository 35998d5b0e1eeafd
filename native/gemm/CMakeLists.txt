tilewise_sources(ISAS portable FILES reference.cpp)
