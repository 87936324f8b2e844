serrate_add_library(SerrateRules
  SOURCES Basic.cpp Indexing.cpp Jagged.cpp Linalg.cpp LinalgBody.cpp Reshape.cpp
          Selection.cpp Slice.cpp
  LINK SerrateIR)
