find_package(Threads REQUIRED)

serrate_add_plain_library(serrate_runtime SHARED
  SOURCES
    BufferPool.cpp
    Comm/Collectives.cpp
    Comm/Combine.cpp
    Comm/Courier.cpp
    Comm/Threads.cpp
    Context.cpp
    HostCall.cpp
    Program.cpp
    Signature.cpp
    Split.cpp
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

# A library of its own, so that the runtime loads where there is no MPI.
option(SERRATE_ENABLE_MPI "Build libserrate_mpi and `serrate run --comm mpi`, if MPI is found" ON)
if(SERRATE_ENABLE_MPI)
  find_package(MPI 3.0 COMPONENTS C)
endif()
if(SERRATE_ENABLE_MPI AND MPI_C_FOUND)
  serrate_add_plain_library(serrate_mpi SHARED
    SOURCES Comm/Mpi.cpp Comm/MpiDatatype.cpp
    LINK SerrateLayout)
  target_link_libraries(serrate_mpi PUBLIC serrate_runtime MPI::MPI_C)
  # mpi.h otherwise declares C++ bindings, which the standard has removed.
  target_compile_definitions(serrate_mpi PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  set_target_properties(serrate_mpi PROPERTIES SOVERSION ${abi_version})
endif()

# This check reads the bytes before a function that it calls, and JIT code may start a page.
if(SERRATE_SANITIZERS MATCHES "undefined" AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  target_compile_options(serrate_runtime PRIVATE -fno-sanitize=function)
endif()
