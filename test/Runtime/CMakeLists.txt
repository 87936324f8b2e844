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

if(TARGET serrate_mpi)
  add_executable(MpiTests Comm/CollectivesTest.cpp Comm/MpiTest.cpp)
  set_target_properties(MpiTests PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
  target_include_directories(MpiTests PRIVATE "${PROJECT_SOURCE_DIR}/test")
  target_link_libraries(MpiTests PRIVATE serrate_mpi SerrateLayout GTest::gtest)
  add_dependencies(unit-tests MpiTests)
  set(mpi_tests "${CMAKE_CURRENT_SOURCE_DIR}/Comm/local-mpirun" -n 6 $<TARGET_FILE:MpiTests>
      --gtest_brief=1)
  add_test(NAME MpiTests COMMAND ${mpi_tests} --gtest_filter=-*Exchange*)
  # With counts of at most 3, small messages take the path of those past 2^31 bytes.
  add_test(NAME MpiTestsWithSmallCounts COMMAND ${mpi_tests} --small-counts --gtest_filter=Coll*)
  set_tests_properties(MpiTests MpiTestsWithSmallCounts PROPERTIES LABELS unit TIMEOUT 900)
endif()
