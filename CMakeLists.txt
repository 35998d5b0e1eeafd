cmake_minimum_required(VERSION 3.21)
project(tilewise LANGUAGES CXX)

option(TILEWISE_PYTHON "Build the Python extension and the C libraries; if off, the native test driver" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# GCC 11 is the first to know AMX.
set(oldest_GNU 11)
set(oldest_Clang 14)
set(oldest_AppleClang 14)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS "${oldest_${CMAKE_CXX_COMPILER_ID}}")
  message(FATAL_ERROR "tilewise needs g++ ${oldest_GNU} or clang ${oldest_Clang}, or a later one, "
    "but ${CMAKE_CXX_COMPILER} is version ${CMAKE_CXX_COMPILER_VERSION}. "
    "Name another in the environment variable CXX.")
endif()

add_library(tilewise_options INTERFACE)
target_include_directories(tilewise_options INTERFACE native)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(LINUX ON)  # CMake sets it only from 3.25 on.
  set(system_files linux.cpp linux_openmp.cpp linux_room.cpp)
  find_package(OpenMP)
  if(NOT OpenMP_CXX_FOUND)
    message(FATAL_ERROR "tilewise needs OpenMP, which ${CMAKE_CXX_COMPILER} lacks. For clang, install "
      "libomp of the same version: libomp-dev on Debian and Ubuntu, libomp-devel on Fedora and RHEL.")
  endif()
  target_link_libraries(tilewise_options INTERFACE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
elseif(APPLE)
  set(system_files macos.cpp without_openmp.cpp)
elseif(WIN32)
  set(system_files windows.cpp without_openmp.cpp)
  # GCC misaligns AVX registers that it spills there, and MSVC lacks vector types.
  if(NOT MINGW OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "On Windows tilewise needs clang for MinGW, and not ${CMAKE_CXX_COMPILER}. "
      "pip brings one, from the package ziglang.")
  endif()
else()
  message(FATAL_ERROR "tilewise builds on Linux, macOS and Windows, but not on ${CMAKE_SYSTEM_NAME}.")
endif()
list(TRANSFORM system_files PREPEND native/system/)

# Results are promised to the bit, so the compiler may not fuse what the source keeps apart.
target_compile_options(tilewise_options INTERFACE
  -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-strict-aliasing -Wall -Wextra -Wno-psabi
  $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-inline-namespace-reopened-noninline -Wno-pass-failed>)

# Instruction sets and their flags, lowest first. The linker keeps the first copy that it meets of
# an inline function of the standard library, so this order is also the order of linking.
set(isas portable)
set(common_headers <algorithm> <array> <cmath> <memory> <string> <vector>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND isas avx2 avx512 vnni amx)
  list(APPEND common_headers <immintrin.h>)
  set(avx2_flags -mavx2 -mfma -mf16c)
  if(NOT WIN32)  # Zig would take it as leave to use all of that CPU's instructions.
    list(APPEND avx2_flags -mtune=haswell)
  endif()
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(vnni_flags ${avx512_flags} -mavx512vnni)
  set(amx_flags ${vnni_flags} -mamx-tile -mamx-int8 -mamx-bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND isas neon dotprod)
  if(NOT APPLE)  # Its oldest Arm CPU has them.
    set(dotprod_flags -march=armv8.2-a+dotprod)
  endif()
endif()

# Compiles each file once for each of the instruction sets that this processor family has, with
# TILEWISE_ISA defined as the set's name.
function(tilewise_sources)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "ISAS;FILES")
  foreach(isa IN LISTS arg_ISAS)
    if(NOT isa IN_LIST isas)
      continue()
    endif()
    if(NOT TARGET tilewise_${isa})
      add_library(tilewise_${isa} OBJECT)
      target_link_libraries(tilewise_${isa} PRIVATE tilewise_options)
      target_compile_options(tilewise_${isa} PRIVATE ${${isa}_flags})
      target_compile_definitions(tilewise_${isa} PRIVATE TILEWISE_ISA=${isa})
      if(isa MATCHES "portable|avx2|avx512")
        # These have many files, each of which would spend a second on the same headers.
        target_precompile_headers(tilewise_${isa} PRIVATE ${common_headers})
      endif()
    endif()
    target_sources(tilewise_${isa} PRIVATE ${arg_FILES})
  endforeach()
endfunction()

function(tilewise_link_kernels target)
  target_link_libraries(${target} PRIVATE tilewise_executor)
  foreach(isa IN LISTS isas)
    if(TARGET tilewise_${isa})
      target_link_libraries(${target} PRIVATE tilewise_${isa})
    endif()
  endforeach()
endfunction()

tilewise_sources(ISAS portable FILES native/core/helpers.cpp native/core/isa.cpp
  native/core/parallel.cpp native/core/scratch.cpp native/core/threads.cpp ${system_files})
add_subdirectory(native/gemm)
add_subdirectory(native/ladder)
add_subdirectory(native/reduce)
add_subdirectory(native/executor)

if(NOT TILEWISE_PYTHON)
  add_subdirectory(native/test)
  return()
endif()
add_subdirectory(native/python)
if(LINUX)
  target_sources(_native PRIVATE native/system/linux_thread_exit.cpp)
  target_link_options(_native PRIVATE LINKER:--wrap=__gxx_personality_v0)
  add_subdirectory(native/c)
  add_subdirectory(native/hook)
endif()
