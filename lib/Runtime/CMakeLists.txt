find_package(Threads REQUIRED)

serrate_add_plain_library(serrate_runtime SHARED
  SOURCES
    BufferPool.cpp
    Comm/Collectives.cpp
    Comm/Combine.cpp
    Comm/Threads.cpp
    Context.cpp
    StridedCopy.cpp
  LINK SerrateLayout Threads::Threads)

# The library's name carries the ABI version, so the loader never pairs a program with another.
file(STRINGS "${PROJECT_SOURCE_DIR}/include/serrate/Runtime/Runtime.h" abi_version
     REGEX "define SERRATE_ABI_VERSION")
string(REGEX MATCH "[0-9]+" abi_version "${abi_version}")
set_target_properties(serrate_runtime PROPERTIES SOVERSION ${abi_version})

option(SERRATE_ENABLE_BLAS "Build the CPU's matrix product, which needs OpenBLAS" ON)
if(SERRATE_ENABLE_BLAS)
  # By name, since plain -lblas may be the reference BLAS, which is fifty times slower.
  find_library(SERRATE_OPENBLAS openblas REQUIRED)
  find_path(SERRATE_OPENBLAS_INCLUDE openblas_config.h
            PATH_SUFFIXES openblas-pthread openblas REQUIRED)
  target_sources(serrate_runtime PRIVATE Gemm.cpp)
  target_include_directories(serrate_runtime SYSTEM PRIVATE "${SERRATE_OPENBLAS_INCLUDE}")
  target_link_libraries(serrate_runtime PRIVATE "${SERRATE_OPENBLAS}")
endif()

add_subdirectory(Kernels)
add_subdirectory(Cpu)
add_subdirectory(Cuda)
