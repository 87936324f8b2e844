serrate_add_library(SerrateCost
  SOURCES
    Costs.cpp
    Memory.cpp
    Tally.cpp
  LINK SerrateAnalysis)
