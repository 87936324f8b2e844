serrate_add_library(SerrateIR
  SOURCES
    Attributes.cpp
    Builders.cpp
    DeclaredRule.cpp
    DeviceOps.cpp
    Dialect.cpp
    ForeignAnnotations.cpp
    JaggedOps.cpp
    Notation.cpp
    Ops.cpp
    PythonSyntax.cpp
    Rule.cpp
    RulePrinter.cpp
    Sharding.cpp
    Target.cpp
    TensorOps.cpp
  LINK SerrateLayout)
