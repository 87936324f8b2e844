serrate_add_unit_test(ArrayTests MLIR
  SOURCES CompareTest.cpp NpyTest.cpp SplitAndJoinTest.cpp
  LINK SerrateArrays)

serrate_add_unit_test(SessionTests MLIR
  SOURCES SessionTest.cpp
  LINK SerrateDriver)
