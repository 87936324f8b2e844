serrate_add_library(SerratePartition
  SOURCES
    FunctionPartitioner.cpp
    ManualRegion.cpp
    PartitionPass.cpp
    RuledOp.cpp
    ShardMap.cpp
    StaleAttributes.cpp
  LINK SerratePropagation SerrateTransforms)
