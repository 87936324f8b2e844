serrate_add_library(SerrateSharding
  SOURCES
    DeviceBuilder.cpp
    Halves.cpp
    Projection.cpp
    Reshard.cpp
    TargetInfo.cpp
  LINK SerrateIR)
