serrate_add_rooms(Layout)

if(SERRATE_ENABLE_RUNTIME)
  serrate_add_rooms(Runtime)
endif()

if(SERRATE_ENABLE_COMPILER)
  serrate_add_rooms(IR Rules Normalize Shapes Propagation Partition Pipeline Report)
endif()

if(SERRATE_ENABLE_COMPILER AND SERRATE_ENABLE_RUNTIME)
  serrate_add_rooms(Lowering Driver)
endif()
