set(scripts data.js parts.js grid.js tensors.js collectives.js memory.js page.js)
list(JOIN scripts "," script_list)
list(TRANSFORM scripts PREPEND Page/)
set(page "${CMAKE_CURRENT_BINARY_DIR}/Page.cpp")
add_custom_command(OUTPUT "${page}"
  COMMAND "${CMAKE_COMMAND}" "-DSCRIPTS=${script_list}" "-DOUTPUT=${page}"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/Page/Embed.cmake"
  DEPENDS Page/Embed.cmake Page/page.html Page/page.css ${scripts}
  VERBATIM)

serrate_add_library(SerrateReport
  SOURCES
    Detailer.cpp
    Folding.cpp
    Html.cpp
    PageData.cpp
    Plan.cpp
    PlanWriters.cpp
    Shards.cpp
    "${page}"
  LINK SerrateCost)
