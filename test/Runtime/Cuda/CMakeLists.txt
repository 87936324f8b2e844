serrate_add_unit_test(GpuKernelTests SOURCES GpuTest.cpp LINK KernelCases serrate_runtime)
if(SERRATE_HAS_CUDA)
  target_compile_definitions(GpuKernelTests PRIVATE SERRATE_HAS_CUDA)
  target_include_directories(GpuKernelTests SYSTEM PRIVATE
                             ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(GpuKernelTests PRIVATE "${SERRATE_CUDART}" ${CMAKE_DL_LIBS} rt)
endif()

option(SERRATE_ENABLE_SHIM "Test the CUDA kernels on the host, which needs Boost.Context" ON)
if(NOT SERRATE_ENABLE_SHIM)
  return()
endif()
find_package(Boost CONFIG REQUIRED COMPONENTS context)

# The runtime's CUDA sources, built for the host. Linked before serrate_runtime, or preloaded, this
# takes the place of its CUDA code.
get_property(sources TARGET serrate_runtime PROPERTY SERRATE_CUDA_SOURCES)
serrate_add_plain_library(serrate_cuda_shim SHARED
  SOURCES ${sources} Shim/Scheduler.cpp
  LINK serrate_runtime Boost::context)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
target_include_directories(serrate_cuda_shim PUBLIC Shim)
target_compile_options(serrate_cuda_shim PUBLIC -fno-strict-aliasing -Wno-unknown-pragmas
                       $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

if(SERRATE_SANITIZERS MATCHES address)
  target_compile_definitions(serrate_cuda_shim PUBLIC SERRATE_SHIM_ASAN)
endif()
if(SERRATE_SANITIZERS MATCHES undefined)
  target_compile_definitions(serrate_cuda_shim PUBLIC SERRATE_SHIM_UBSAN)
endif()
if(SERRATE_SANITIZERS MATCHES thread)
  # ThreadSanitizer tells apart at most 256 threads, fibers included.
  target_compile_definitions(serrate_cuda_shim
                             PUBLIC SERRATE_SHIM_TSAN SERRATE_CUDA_BLOCK_THREADS=64)
  set_source_files_properties(Shim/Scheduler.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
endif()

serrate_add_unit_test(KernelTests
  SOURCES ShimTest.cpp
  LINK KernelCases serrate_cuda_shim serrate_runtime)
