find_package(GTest REQUIRED)
add_custom_target(unit-tests)

if(SERRATE_ENABLE_RUNTIME)
  add_subdirectory(Runtime)
endif()
add_subdirectory(Layout)
if(NOT SERRATE_ENABLE_COMPILER)
  return()
endif()
add_subdirectory(Sharding)
add_subdirectory(Solver)
add_subdirectory(Propagation)
if(SERRATE_ENABLE_RUNTIME)
  add_subdirectory(Arrays)
  add_subdirectory(Execution)
  add_subdirectory(Fuzz)
endif()

add_executable(serrate-capi-test CAPI/CApiTest.c)
target_link_libraries(serrate-capi-test PRIVATE Serrate::CAPI)

function(serrate_has_numpy result python)
  execute_process(COMMAND "${python}" -c "import numpy" RESULT_VARIABLE status ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(SERRATE_PYTHON python3 HINTS /usr/bin VALIDATOR serrate_has_numpy REQUIRED
             DOC "A Python 3 with NumPy, for the tests")
find_program(SERRATE_LIT NAMES lit llvm-lit HINTS "${LLVM_TOOLS_BINARY_DIR}" REQUIRED)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND "${SERRATE_LIT}" -sv "${CMAKE_CURRENT_BINARY_DIR}")
set_tests_properties(lit PROPERTIES LABELS lit TIMEOUT 1800)

add_subdirectory(Install)

list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE mlir_include_flags)
add_custom_target(serrate-docs
                  COMMAND "${SERRATE_PYTHON}" "${PROJECT_SOURCE_DIR}/tools/reference_pages.py"
                          --tblgen "${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen" ${mlir_include_flags}
                  COMMENT "Writing docs/dialect.md and docs/passes.md" VERBATIM)
