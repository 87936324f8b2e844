# The same cases run on the CPU and under the shim in KernelTests, and on a GPU in GpuKernelTests.
add_library(KernelCases OBJECT
  CumsumTest.cpp Harness.cpp HugeTest.cpp PaddingTest.cpp RowsTest.cpp SegmentReduceTest.cpp)
target_include_directories(KernelCases PRIVATE "${PROJECT_SOURCE_DIR}/test")
target_link_libraries(KernelCases PUBLIC GTest::gtest)
if(SERRATE_SANITIZERS MATCHES thread)
  target_compile_definitions(KernelCases PRIVATE SERRATE_SHIM_TSAN)
endif()
