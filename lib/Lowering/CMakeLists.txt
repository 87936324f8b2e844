serrate_add_library(SerrateLowering
  SOURCES
    Arith.cpp
    Contraction.cpp
    ControlFlow.cpp
    DeviceOps.cpp
    Emitter.cpp
    IndexedOps.cpp
    JaggedOps.cpp
    Jit.cpp
    LinalgOps.cpp
    Lowering.cpp
    Math.cpp
    Pass.cpp
    Schedule.cpp
    Tensor.cpp
    TensorOps.cpp
  LINK SerrateIR)
