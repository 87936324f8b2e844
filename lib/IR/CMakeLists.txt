serrate_add_library(SerrateIR
  SOURCES Attributes.cpp Builders.cpp DeclaredRule.cpp DeviceOps.cpp Dialect.cpp
          ForeignAnnotations.cpp Halves.cpp JaggedCuts.cpp JaggedOps.cpp Notation.cpp Ops.cpp
          Projection.cpp PythonSyntax.cpp Reshard.cpp Rule.cpp Sharding.cpp TargetInfo.cpp
          TensorOps.cpp
  LINK SerrateLayout)
