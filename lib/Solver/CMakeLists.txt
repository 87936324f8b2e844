serrate_add_plain_library(SerrateSolver
  SOURCES Incumbent.cpp MessagePassing.cpp Network.cpp Simplify.cpp Solve.cpp Timeline.cpp)
# A fused multiply-add rounds differently, and the same problem must give the same choices everywhere.
target_compile_options(SerrateSolver PRIVATE -ffp-contract=off)
