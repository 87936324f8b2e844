serrate_add_library(SerrateCAPI SOURCES Serrate.cpp LINK Serrate)

# Only the archive of MLIR's C API: its target would bring a second, static copy of MLIR.
if(TARGET MLIRCAPIIR)
  target_link_libraries(SerrateCAPI INTERFACE "$<TARGET_FILE:MLIRCAPIIR>")
endif()
