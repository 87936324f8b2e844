# Finds MLIR, and says how the targets that use it are built.

set(SERRATE_LLVM_VERSION 22)

if(NOT MLIR_DIR)
  find_program(SERRATE_LLVM_CONFIG NAMES llvm-config-${SERRATE_LLVM_VERSION} llvm-config)
  if(SERRATE_LLVM_CONFIG)
    execute_process(COMMAND "${SERRATE_LLVM_CONFIG}" --prefix
                    OUTPUT_VARIABLE llvm_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
    list(APPEND CMAKE_PREFIX_PATH "${llvm_prefix}")
  endif()
endif()

find_package(MLIR CONFIG QUIET)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR
          "MLIR ${SERRATE_LLVM_VERSION} was not found. Install it, set MLIR_DIR to its "
          "lib/cmake/mlir, or build only the runtime with -DSERRATE_ENABLE_COMPILER=OFF.")
endif()
if(NOT LLVM_VERSION_MAJOR EQUAL SERRATE_LLVM_VERSION)
  message(FATAL_ERROR
          "Serrate needs MLIR ${SERRATE_LLVM_VERSION}, but ${MLIR_DIR} holds "
          "${LLVM_PACKAGE_VERSION}. Set MLIR_DIR to the lib/cmake/mlir of the right version.")
endif()
if(NOT TARGET MLIR OR NOT TARGET LLVM)
  message(FATAL_ERROR "Serrate needs the shared libMLIR and libLLVM, which ${MLIR_DIR} lacks.")
endif()

list(APPEND CMAKE_MODULE_PATH "${MLIR_CMAKE_DIR}" "${LLVM_CMAKE_DIR}")
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# TableGen reads the folder's include paths too. SYSTEM keeps warnings and clang-tidy out.
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS}
                    "${PROJECT_BINARY_DIR}/include")

add_custom_target(SerrateIncGen)

# serrate_tablegen(FILE.td OUTPUT "FLAGS" [OUTPUT "FLAGS"]...)
#
# Runs mlir-tblgen once for each pair, before any library that uses MLIR is compiled.
function(serrate_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    cmake_path(GET output PARENT_PATH folder)
    file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${folder}")
    mlir_tablegen(${output} ${flags})
  endwhile()
  string(MAKE_C_IDENTIFIER "SerrateIncGen_${source}" target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(SerrateIncGen ${target})
endfunction()

# A precompiled header is valid only under the flags that made it, so these are shared. Programs
# get -fPIC for the same reason.
set(SERRATE_MLIR_FLAGS -fPIC -fno-exceptions -fvisibility-inlines-hidden -Werror=switch)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  list(APPEND SERRATE_MLIR_FLAGS "SHELL:-Xclang -fno-pch-timestamp")
endif()

file(STRINGS "${CMAKE_CURRENT_LIST_DIR}/PrecompiledHeaders.txt" headers REGEX "^<")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             "${CMAKE_CURRENT_LIST_DIR}/PrecompiledHeaders.txt")
file(CONFIGURE OUTPUT SerratePch.cpp CONTENT "")
add_library(SerratePch OBJECT "${CMAKE_CURRENT_BINARY_DIR}/SerratePch.cpp")
target_compile_options(SerratePch PRIVATE ${SERRATE_MLIR_FLAGS})
target_precompile_headers(SerratePch PRIVATE ${headers})

# Much of the time for a file goes to MLIR's templates, which files that are compiled as one share.
function(serrate_join_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 36)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    # With both namespaces open, Type and Value would be ambiguous.
    if(EXISTS "${source}")
      file(STRINGS "${source}" opens_llvm REGEX "^using namespace llvm;")
    endif()
    if(opens_llvm)
      set_source_files_properties("${source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
endfunction()

function(serrate_use_mlir target)
  target_compile_options(${target} PRIVATE ${SERRATE_MLIR_FLAGS})
  target_precompile_headers(${target} REUSE_FROM SerratePch)
  target_link_libraries(${target} PUBLIC MLIR LLVM)
  add_dependencies(${target} SerrateIncGen)
  if(SERRATE_UNITY_BUILD)
    serrate_join_sources(${target})
  endif()
endfunction()

# serrate_add_library(NAME SOURCES file... [LINK library...])
function(serrate_add_library name)
  serrate_add_plain_library(${name} ${ARGN})
  serrate_use_mlir(${name})
endfunction()

# serrate_add_tool(NAME SOURCES file... [LINK library...])
function(serrate_add_tool name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LINK")
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  serrate_use_mlir(${name})
  # Each subcommand has flags of the same names.
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
endfunction()
