serrate_add_library(SerratePartition
  SOURCES
    PartitionPass.cpp
    RuledOp.cpp
    ShardMap.cpp
  LINK SerratePropagation SerrateTransforms)
