if(SERRATE_ENABLE_COMPILER)
  add_subdirectory(serrate-lsp-server)
  add_subdirectory(serrate-opt)
  add_subdirectory(serrate-plugin)
endif()

if(SERRATE_ENABLE_COMPILER AND SERRATE_ENABLE_RUNTIME)
  add_subdirectory(serrate)
endif()
