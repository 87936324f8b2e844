serrate_add_tool(serrate
  SOURCES
    Compile.cpp
    Layout.cpp
    Main.cpp
    Plan.cpp
    Run.cpp
  LINK SerrateCheck)

file(CONFIGURE OUTPUT Version.h CONTENT "#define SERRATE_VERSION \"@PROJECT_VERSION@\"\n")
target_include_directories(serrate PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
