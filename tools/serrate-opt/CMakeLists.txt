serrate_add_tool(serrate-opt SOURCES SerrateOpt.cpp LINK SerratePipeline)
