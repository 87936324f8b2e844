serrate_add_library(SerratePipeline SOURCES Pipeline.cpp LINK SerrateIR)
