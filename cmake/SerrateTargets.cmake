# How Serrate's libraries and unit tests are built. Nothing here needs LLVM.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()

  find_program(SERRATE_CCACHE ccache)
  if(SERRATE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # ccache declines every user of a precompiled header without these two.
    set(CMAKE_CXX_COMPILER_LAUNCHER
        env CCACHE_SLOPPINESS=pch_defines,time_macros "${SERRATE_CCACHE}")
  endif()
endif()

include_directories("${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/lib")
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-unused-parameter>"
                    "$<$<COMPILE_LANGUAGE:C,CXX>:-Wno-missing-field-initializers>")

if(SERRATE_SANITIZERS)
  set(flags -fsanitize=${SERRATE_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>")
  add_link_options(-fsanitize=${SERRATE_SANITIZERS})
endif()

# No library is compiled while a file includes one from a room that it may not use.
set(stamp "${PROJECT_BINARY_DIR}/rooms.stamp")
add_custom_command(OUTPUT "${stamp}"
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DSTAMP=${stamp}"
          -P "${CMAKE_CURRENT_LIST_DIR}/CheckRooms.cmake"
  DEPENDS "${CMAKE_CURRENT_LIST_DIR}/CheckRooms.cmake" DEPFILE "${stamp}.d"
  COMMENT "Checking the includes between rooms" VERBATIM)
add_custom_target(SerrateRooms DEPENDS "${stamp}")

# serrate_add_plain_library(NAME [SHARED] SOURCES file... [LINK library...])
#
# A library that does not use MLIR; static unless SHARED.
function(serrate_add_plain_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "SHARED" "" "SOURCES;LINK")
  if(ARG_SHARED)
    add_library(${name} SHARED ${ARG_SOURCES})
    target_link_libraries(${name} PRIVATE ${ARG_LINK})
  else()
    add_library(${name} STATIC ${ARG_SOURCES})
    target_link_libraries(${name} PUBLIC ${ARG_LINK})
  endif()
  add_dependencies(${name} SerrateRooms)
endfunction()

# serrate_add_unit_test(NAME [MLIR] SOURCES file... [LINK library...])
#
# A GoogleTest program, left in test/bin/ and run by CTest with the label "unit". With MLIR it is
# compiled like the libraries of serrate_add_library.
function(serrate_add_unit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "MLIR" "" "SOURCES;LINK")
  add_executable(${name} ${ARG_SOURCES})
  set_target_properties(${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/test")
  target_link_libraries(${name} PRIVATE ${ARG_LINK} GTest::gtest_main)
  if(ARG_MLIR)
    serrate_use_mlir(${name})
  endif()
  add_dependencies(unit-tests ${name})
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 900)
endfunction()
