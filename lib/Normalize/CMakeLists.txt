serrate_add_library(SerrateNormalize
  SOURCES Calls.cpp Lookups.cpp NormalizePass.cpp Reductions.cpp Reshapes.cpp
  LINK SerrateIR)
