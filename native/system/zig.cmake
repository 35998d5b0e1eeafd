# A toolchain file for the clang in PyPI's package ziglang, which brings its own headers and C++
# library. It builds for Windows on x86-64, there or elsewhere. With -DCMAKE_SYSTEM_NAME=Darwin, it
# builds for macOS on Arm.
find_program(zig python-zig REQUIRED)
# It takes a minute to build that library for each choice of these, so CMake's probes get them too.
set(compiler ${zig} c++ -O2 -g0)

# Without a target, it would use every instruction that this machine has.
if(CMAKE_SYSTEM_NAME STREQUAL "Darwin")
  set(CMAKE_SYSTEM_PROCESSOR arm64)
  set(CMAKE_CXX_COMPILER ${compiler} -target aarch64-macos)
  set(CMAKE_INSTALL_NAME_TOOL false)  # CMake looks for it, but has no use for it here.
else()
  if(NOT CMAKE_HOST_WIN32)
    set(CMAKE_SYSTEM_NAME Windows)
    set(CMAKE_SYSTEM_PROCESSOR AMD64)
  endif()
  set(CMAKE_CXX_COMPILER ${compiler} -target x86_64-windows-gnu)
endif()
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)

# The archiver is a subcommand too.
set(CMAKE_CXX_CREATE_STATIC_LIBRARY "\"${zig}\" ar rcs <TARGET> <OBJECTS>")
