serrate_add_unit_test(ArrayTests MLIR
  SOURCES CompareTest.cpp NpyTest.cpp SplitAndJoinTest.cpp
  LINK SerrateArrays)
