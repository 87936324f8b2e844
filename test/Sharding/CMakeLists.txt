serrate_add_unit_test(ReshardTests MLIR SOURCES ReshardTest.cpp LINK SerrateSharding)
