serrate_add_unit_test(StrategyTests MLIR SOURCES StrategyTest.cpp LINK SerratePipeline)
