# Other projects can't link sanitized libraries, and these need a whole build to install.
if(SERRATE_SANITIZERS OR NOT SERRATE_ENABLE_RUNTIME OR NOT SERRATE_INSTALL)
  return()
endif()

set(checks package fetch_content)
find_program(SERRATE_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(SERRATE_DPKG_SHLIBDEPS)
  list(APPEND checks deb)
endif()
foreach(check ${checks})
  add_test(NAME install.${check}
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check.sh" ${check} "${PROJECT_BINARY_DIR}")
  set_tests_properties(install.${check} PROPERTIES LABELS install TIMEOUT 1800 ENVIRONMENT
    "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER};MLIR_DIR=${MLIR_DIR};LLVM_BIN=${LLVM_TOOLS_BINARY_DIR};LDFLAGS=${CMAKE_EXE_LINKER_FLAGS};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endforeach()
set_tests_properties(install.fetch_content PROPERTIES PROCESSORS 2)
