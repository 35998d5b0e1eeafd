find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
add_library(tilewise SHARED api.cpp client.cpp gemm.cpp offer.cpp planner_process.cpp)
target_compile_definitions(tilewise PRIVATE
  TILEWISE_INTERPRETER="python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}")
# As for the executor.
set_target_properties(tilewise PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(tilewise PRIVATE $<$<CONFIG:Release>:-O2>)
# Its threads may outlive a dlclose.
target_link_options(tilewise PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
tilewise_link_kernels(tilewise)
install(TARGETS tilewise LIBRARY DESTINATION tilewise/lib)
