serrate_add_library(SerratePropagation
  SOURCES
    Choose.cpp
    Explainer.cpp
    Graph.cpp
    Layouts.cpp
    LocalCallees.cpp
    Pending.cpp
    PropagatePass.cpp
    Revisions.cpp
    Rewrite.cpp
    Solution.cpp
    Sweeps.cpp
    Wishes.cpp
  LINK SerrateCost)
