serrate_add_library(SerrateRules
  SOURCES
    Attention.cpp
    Basic.cpp
    Collectives.cpp
    Indexing.cpp
    Jagged.cpp
    Linalg.cpp
    Relay.cpp
    Reshape.cpp
    Sends.cpp
    Slice.cpp
  LINK SerrateAnalysis)
