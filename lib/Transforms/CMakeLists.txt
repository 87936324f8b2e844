serrate_add_library(SerrateTransforms
  SOURCES
    Calls.cpp
    Extracts.cpp
    InferShapesPass.cpp
    Legalize.cpp
    NormalizePass.cpp
    Outliner.cpp
    Padding.cpp
    Reductions.cpp
    Reshapes.cpp
    Scatter.cpp
    Tidy.cpp
  LINK SerrateAnalysis)
