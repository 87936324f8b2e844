serrate_add_library(SerrateExport
  SOURCES
    Bufferization.cpp
    ExpandJagged.cpp
    ExpandOps.cpp
    ExportPass.cpp
    Reduction.cpp
    RegularizeCollectives.cpp
  LINK SerrateTransforms)
