serrate_add_library(SerratePipeline
  SOURCES Options.cpp Pipeline.cpp PropagatePass.cpp Trials.cpp
  LINK SerrateRules SerrateTransforms SerratePropagation SerratePartition SerrateExport)

# What an embedding compiler links, as Serrate::Serrate.
add_library(Serrate INTERFACE)
target_link_libraries(Serrate INTERFACE SerratePipeline)
target_compile_features(Serrate INTERFACE cxx_std_20)
target_include_directories(Serrate SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include>"
  "$<BUILD_INTERFACE:${MLIR_INCLUDE_DIRS};${LLVM_INCLUDE_DIRS}>")
add_dependencies(Serrate SerrateIncGen)
