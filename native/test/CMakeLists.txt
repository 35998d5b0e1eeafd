add_executable(tilewise_test codes.cpp conversions.cpp executor.cpp main.cpp products.cpp
  reductions.cpp reference.cpp staged.cpp threads.cpp trial.cpp weights.cpp)
set_target_properties(tilewise_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The references are many templates, which would take longer to optimise than they do to run.
target_compile_options(tilewise_test PRIVATE $<$<CONFIG:Release>:-O1>)
tilewise_link_kernels(tilewise_test)
