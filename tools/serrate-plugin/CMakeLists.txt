serrate_add_library(SerratePlugin SHARED SOURCES Plugin.cpp LINK SerratePipeline)
set_source_files_properties(Plugin.cpp PROPERTIES
                            COMPILE_DEFINITIONS "SERRATE_VERSION=\"${PROJECT_VERSION}\"")
