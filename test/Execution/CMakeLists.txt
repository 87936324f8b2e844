serrate_add_unit_test(SessionTests MLIR
  SOURCES SessionTest.cpp SplitAndJoinTest.cpp
  LINK SerrateExecution)
