serrate_add_library(SerratePartition
  SOURCES
    ManualRegion.cpp
    PartitionPass.cpp
    RuledOp.cpp
    ShardMap.cpp
  LINK SerratePropagation SerrateTransforms)
