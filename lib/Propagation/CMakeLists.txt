serrate_add_library(SerratePropagation
  SOURCES
    Choose.cpp
    Explainer.cpp
    Graph.cpp
    Hindsight.cpp
    Layouts.cpp
    LocalCallees.cpp
    PropagatePass.cpp
    Rewrite.cpp
    Sweeps.cpp
  LINK SerrateCost)
