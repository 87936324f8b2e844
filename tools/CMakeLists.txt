if(SERRATE_ENABLE_COMPILER)
  serrate_add_rooms(serrate-opt)
endif()

if(SERRATE_ENABLE_COMPILER AND SERRATE_ENABLE_RUNTIME)
  serrate_add_rooms(serrate)
endif()
