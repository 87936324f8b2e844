serrate_add_library(SerrateRules
  SOURCES Basic.cpp Indexing.cpp Interval.cpp Jagged.cpp Linalg.cpp LinalgBody.cpp Relay.cpp
          Reshape.cpp Selection.cpp Slice.cpp
  LINK SerrateIR)
