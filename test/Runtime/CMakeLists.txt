serrate_add_unit_test(RuntimeTests
  SOURCES
    BufferPoolTest.cpp
    Comm/CollectivesTest.cpp
    Comm/CombineTest.cpp
    Comm/FailureTest.cpp
  LINK serrate_runtime SerrateLayout)
if(SERRATE_ENABLE_BLAS)
  target_sources(RuntimeTests PRIVATE GemmTest.cpp)
endif()

add_subdirectory(Kernels)
add_subdirectory(Cuda)
