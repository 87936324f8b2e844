# run.sh has CMake read this first, to build the bundle's copy of the runtime without LLVM.

set(SERRATE_ENABLE_COMPILER OFF CACHE BOOL "")
set(SERRATE_ENABLE_BLAS OFF CACHE BOOL "")
set(SERRATE_ENABLE_MPI OFF CACHE BOOL "")
# The build counts against the deadline, and higher levels only make it longer.
set(CMAKE_CXX_FLAGS_RELEASE -O1)

set(BUILD_GMOCK OFF CACHE BOOL "")
set(INSTALL_GTEST OFF CACHE BOOL "")
include(FetchContent)
FetchContent_Declare(GTest SOURCE_DIR "${PROJECT_SOURCE_DIR}/../googletest" OVERRIDE_FIND_PACKAGE)

# This waits for the project to have looked for nvcc.
function(serrate_add_benchmark_peer)
  if(SERRATE_HAS_CUDA)
    add_library(CubScan SHARED "${PROJECT_SOURCE_DIR}/../benchmark/CubScan.cu")
    target_link_libraries(CubScan PRIVATE "${SERRATE_CUDART}" ${CMAKE_DL_LIBS} rt)
  endif()
endfunction()
cmake_language(DEFER CALL serrate_add_benchmark_peer)
