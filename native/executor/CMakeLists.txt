add_library(tilewise_executor OBJECT
  cpu_conversions.cpp cpu_products.cpp cpu_reductions.cpp executor.cpp gpu_plan.cpp
  layout.cpp lesson.cpp memory.cpp plan.cpp runtime.cpp tables.cpp tape.cpp tree.cpp)
if(LINUX)
  target_sources(tilewise_executor PRIVATE cuda.cpp hip.cpp)
else()
  target_sources(tilewise_executor PRIVATE without_gpu.cpp)
endif()
target_link_libraries(tilewise_executor PUBLIC tilewise_options)
# Parsing the standard library's headers would take longer than most of these files do.
set_target_properties(tilewise_executor PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(tilewise_executor PRIVATE $<$<CONFIG:Release>:-O2>)
