serrate_add_tool(serrate-opt SOURCES SerrateOpt.cpp LINK SerratePipeline SerrateSupport)
if(TARGET SerrateLowering)
  target_link_libraries(serrate-opt PRIVATE SerrateLowering)
  set_source_files_properties(SerrateOpt.cpp
    PROPERTIES COMPILE_DEFINITIONS SERRATE_HAS_LOWERING)
endif()
