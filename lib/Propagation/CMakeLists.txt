serrate_add_library(SerratePropagation
  SOURCES
    Choose.cpp
    Explainer.cpp
    Graph.cpp
    Groups.cpp
    Layouts.cpp
    LocalCallees.cpp
    ManualRegions.cpp
    Pending.cpp
    Priorities.cpp
    PropagatePass.cpp
    Revisions.cpp
    Rewrite.cpp
    Solution.cpp
    Sweeps.cpp
    Wishes.cpp
  LINK SerrateCost)
