# Enables CUDA if nvcc is found, and sets SERRATE_HAS_CUDA.

option(SERRATE_ENABLE_CUDA "Build the CUDA kernels, if nvcc is found" ON)
set(SERRATE_HAS_CUDA OFF)
if(NOT SERRATE_ENABLE_CUDA)
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(SERRATE_NVCC nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT SERRATE_NVCC)
    message(STATUS "nvcc was not found: building without CUDA")
    return()
  endif()
  # The kernels are C++20, which nvcc has since release 12.
  execute_process(COMMAND "${SERRATE_NVCC}" --version OUTPUT_VARIABLE nvcc_version)
  if(NOT nvcc_version MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
    message(STATUS "${SERRATE_NVCC} is older than CUDA 12: building without CUDA")
    return()
  endif()
  set(CMAKE_CUDA_COMPILER "${SERRATE_NVCC}")
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # sm_90 also as PTX, which later GPUs compile when they load it.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()

# CMake tries nvcc's host compiler with the linker flags, which are meant for the C++ compiler.
set(linker_flags "${CMAKE_EXE_LINKER_FLAGS}")
set(CMAKE_EXE_LINKER_FLAGS "")
enable_language(CUDA)
set(CMAKE_EXE_LINKER_FLAGS "${linker_flags}")

# CMake knows this flag only from 3.25.2.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
find_library(SERRATE_CUDART cudart_static HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
if(SERRATE_CCACHE AND NOT CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER "${SERRATE_CCACHE}")
endif()
set(SERRATE_HAS_CUDA ON)
