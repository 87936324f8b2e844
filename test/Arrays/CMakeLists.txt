serrate_add_unit_test(ArrayTests MLIR SOURCES CompareTest.cpp NpyTest.cpp LINK SerrateArrays)
