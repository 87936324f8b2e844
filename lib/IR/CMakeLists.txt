serrate_add_library(SerrateIR
  SOURCES Attributes.cpp DeviceOps.cpp Dialect.cpp JaggedOps.cpp Notation.cpp Ops.cpp
          Sharding.cpp TensorOps.cpp
  LINK SerrateLayout)
