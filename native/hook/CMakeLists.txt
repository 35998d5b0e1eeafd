# It is loaded into every process of a command, so it brings no library with it but the C one.
add_library(tilewise_hook MODULE cublas.cpp cublas_lt.cpp judge.cpp real.cpp report.cpp)
target_include_directories(tilewise_hook PRIVATE .. ${PROJECT_SOURCE_DIR}/src/tilewise)
set_target_properties(tilewise_hook PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(tilewise_hook PRIVATE
  -Wall -Wextra -fno-exceptions -fno-rtti $<$<CONFIG:Release>:-O2>)
target_link_options(tilewise_hook PRIVATE LINKER:--as-needed)
target_link_libraries(tilewise_hook PRIVATE ${CMAKE_DL_LIBS} pthread)
install(TARGETS tilewise_hook LIBRARY DESTINATION tilewise/lib)
