serrate_add_library(SerrateNormalize
  SOURCES Calls.cpp Lookups.cpp NormalizePass.cpp Padding.cpp Reductions.cpp Reshapes.cpp
  LINK SerrateIR)
