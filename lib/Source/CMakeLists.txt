serrate_add_library(SerrateSource
  SOURCES
    EntryChoice.cpp
    Planner.cpp
    Progress.cpp
    ProvenanceTracker.cpp
    Source.cpp
  LINK SerratePipeline SerrateReport SerrateSupport)
