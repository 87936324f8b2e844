serrate_add_unit_test(SolverTests SOURCES SolveTest.cpp LINK SerrateSolver)
