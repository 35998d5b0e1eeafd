find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP
  blas.cpp contractions.cpp copy.cpp dlpack.cpp framework.cpp function.cpp gpu.cpp module.cpp
  numpy.cpp routine.cpp subroutine.cpp symbol.cpp torch.cpp values.cpp without_gil.cpp)
target_include_directories(_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
# As for the executor.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(_native PRIVATE $<$<CONFIG:Release>:-O2>)
tilewise_link_kernels(_native)
install(TARGETS _native LIBRARY DESTINATION tilewise/core)

Python_add_library(_native_numpy MODULE WITH_SOABI
  numpy_hooks/functions.cpp numpy_hooks/loops.cpp numpy_hooks/module.cpp numpy_hooks/screen.cpp)
target_include_directories(_native_numpy PRIVATE ..)
target_include_directories(_native_numpy SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
# NumPy's tables of functions are private to each translation unit, so there must be only one.
set_target_properties(_native_numpy PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# At exit Python ends a daemon thread by unwinding it. No destructor may run then, without the GIL.
target_compile_options(_native_numpy PRIVATE -fno-exceptions -Wall -Wextra $<$<CONFIG:Release>:-O2>)
install(TARGETS _native_numpy LIBRARY DESTINATION tilewise/core)
