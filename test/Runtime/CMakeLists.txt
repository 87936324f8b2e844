# These run on threads and on MPI ranks, in host memory and in device memory.
add_library(CollectiveCases OBJECT Comm/CollectivesTest.cpp)
target_include_directories(CollectiveCases PRIVATE "${PROJECT_SOURCE_DIR}/test")
target_link_libraries(CollectiveCases PUBLIC GTest::gtest)

serrate_add_unit_test(RuntimeTests
  SOURCES
    BufferPoolTest.cpp
    Comm/CombineTest.cpp
    Comm/FailureTest.cpp
    SortTest.cpp
  LINK CollectiveCases serrate_runtime SerrateLayout)
if(SERRATE_ENABLE_BLAS)
  target_sources(RuntimeTests PRIVATE GemmTest.cpp)
endif()

add_subdirectory(Kernels)
add_subdirectory(Cuda)

if(TARGET serrate_mpi)
  add_executable(MpiTests Comm/MpiTest.cpp)
  set_target_properties(MpiTests PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
  target_include_directories(MpiTests PRIVATE "${PROJECT_SOURCE_DIR}/test")
  target_link_libraries(MpiTests PRIVATE CollectiveCases $<TARGET_NAME_IF_EXISTS:serrate_cuda_shim>
                        serrate_mpi SerrateLayout)
  add_dependencies(unit-tests MpiTests)
  set(mpi_tests "${CMAKE_CURRENT_SOURCE_DIR}/Comm/local-mpirun" -n 6 $<TARGET_FILE:MpiTests>
      --gtest_brief=1)
  add_test(NAME MpiTests COMMAND ${mpi_tests} --gtest_filter=-*Exchange*:Nccl*)
  # With counts of at most 3, small messages take the path of those past 2^31 bytes.
  add_test(NAME MpiTestsWithSmallCounts COMMAND ${mpi_tests} --small-counts --gtest_filter=Coll*)
  if(TARGET serrate_cuda_shim)
    # With a GPU each the ranks use NCCL, and otherwise host memory.
    foreach(gpus 6 2)
      add_test(NAME MpiTestsOn${gpus}Gpus
               COMMAND ${mpi_tests} --cuda --gtest_filter=Coll*:*Gpus*:-*Exchange*)
      set_tests_properties(MpiTestsOn${gpus}Gpus PROPERTIES ENVIRONMENT SERRATE_SHIM_GPUS=${gpus})
    endforeach()
    target_sources(MpiTests PRIVATE Cuda/RanksTest.cpp)
    add_test(NAME MpiTestsOfNccl COMMAND ${mpi_tests} --cuda --gtest_filter=Nccl*)
    set_tests_properties(MpiTestsOfNccl PROPERTIES ENVIRONMENT SERRATE_SHIM_GPUS=6)
  endif()
  # GoogleTest passes if its filter matches nothing.
  get_directory_property(tests TESTS)
  list(FILTER tests INCLUDE REGEX ^MpiTests)
  set_tests_properties(${tests} PROPERTIES LABELS unit TIMEOUT 900
                       FAIL_REGULAR_EXPRESSION "PASSED  . 0 tests")
endif()
