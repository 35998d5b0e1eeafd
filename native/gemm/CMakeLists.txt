tilewise_sources(ISAS portable FILES
  catalogue.cpp grouped.cpp modes.cpp multiply.cpp nest.cpp panels.cpp range.cpp stacked.cpp
  vector.cpp)
tilewise_sources(ISAS portable avx2 FILES
  activation.cpp conversion.cpp decode.cpp exact.cpp finish.cpp modular.cpp packing.cpp pack.cpp
  runs.cpp)
tilewise_sources(ISAS portable avx2 avx512 FILES
  ../isa/compensated.cpp ../isa/weight_dots.cpp ../isa/weight_panels.cpp)

foreach(isa IN LISTS isas)
  tilewise_sources(ISAS ${isa} FILES ../isa/${isa}.cpp)
endforeach()
