serrate_add_library(SerrateSource
  SOURCES
    EntryChoice.cpp
    Planner.cpp
    Progress.cpp
    Source.cpp
  LINK SerratePipeline SerrateReport SerrateSupport)
