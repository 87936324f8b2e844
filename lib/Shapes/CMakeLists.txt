serrate_add_library(SerrateShapes SOURCES InferShapesPass.cpp ShapeAnalysis.cpp LINK SerrateIR)
