if(SERRATE_ENABLE_COMPILER)
  add_subdirectory(serrate-opt)
endif()

if(SERRATE_ENABLE_COMPILER AND SERRATE_ENABLE_RUNTIME)
  add_subdirectory(serrate)
endif()
