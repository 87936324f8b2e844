# For benchmarks, so it is not installed.
serrate_add_tool(serrate-solve SOURCES ReadProblem.cpp SerrateSolve.cpp LINK SerrateSolver SerrateSupport)
