serrate_add_library(SerrateCost
  SOURCES
    CostModel.cpp
    Hardware.cpp
    Memory.cpp
    ProgramCost.cpp
  LINK SerrateAnalysis SerrateSupport)
