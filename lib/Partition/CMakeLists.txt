serrate_add_library(SerratePartition
  SOURCES DeviceBuilder.cpp Legalize.cpp PartitionPass.cpp Placement.cpp RuledOp.cpp Tidy.cpp
  LINK SerrateIR)
