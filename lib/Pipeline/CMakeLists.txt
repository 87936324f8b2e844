serrate_add_library(SerratePipeline
  SOURCES Pipeline.cpp
  LINK SerrateRules SerrateNormalize SerrateShapes SerratePropagation SerratePartition)
