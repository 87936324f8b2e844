serrate_add_library(SerratePartition
  SOURCES
    FunctionPartitioner.cpp
    ManualRegion.cpp
    PartitionPass.cpp
    RelayedLoop.cpp
    RuledOp.cpp
    ShardMap.cpp
    StaleAttributes.cpp
  LINK SerratePropagation SerrateTransforms)
