serrate_add_library(SerrateAnalysis
  SOURCES
    Interval.cpp
    JaggedCuts.cpp
    LinalgBody.cpp
    PerDevice.cpp
    Selection.cpp
    ShapeAnalysis.cpp
    Sizes.cpp
  LINK SerrateSharding)
