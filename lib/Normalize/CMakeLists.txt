serrate_add_library(SerrateNormalize
  SOURCES Calls.cpp Extracts.cpp NormalizePass.cpp Outliner.cpp Padding.cpp Reductions.cpp
          Reshapes.cpp Scatter.cpp
  LINK SerrateIR)
