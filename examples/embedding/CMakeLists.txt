# A small compiler that embeds Serrate; docs/tutorial-embedding.md walks through it.
cmake_minimum_required(VERSION 3.25)
project(Toy LANGUAGES C CXX)

set(TOY_SERRATE_URL "" CACHE STRING "A git repository to build Serrate from, if it is not installed")
set(TOY_SERRATE_TAG main CACHE STRING "The branch, tag or commit to take from it")
if(TOY_SERRATE_URL)
  include(FetchContent)
  FetchContent_Declare(Serrate GIT_REPOSITORY "${TOY_SERRATE_URL}" GIT_TAG "${TOY_SERRATE_TAG}")
  FetchContent_MakeAvailable(Serrate)
else()
  find_package(Serrate 0.1 REQUIRED)
endif()

# Serrate has set MLIR_DIR, unless you did.
find_package(MLIR CONFIG REQUIRED)
list(APPEND CMAKE_MODULE_PATH "${MLIR_CMAKE_DIR}" "${LLVM_CMAKE_DIR}")
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(SYSTEM ${MLIR_INCLUDE_DIRS} ${SERRATE_INCLUDE_DIRS} "${PROJECT_BINARY_DIR}")
set(LLVM_TARGET_DEFINITIONS Toy.td)
mlir_tablegen(ToyDialect.h.inc -gen-dialect-decls -dialect=toy)
mlir_tablegen(ToyDialect.cpp.inc -gen-dialect-defs -dialect=toy)
mlir_tablegen(ToyOps.h.inc -gen-op-decls)
mlir_tablegen(ToyOps.cpp.inc -gen-op-defs)

add_executable(toy-opt Toy.cpp ToyOpt.cpp ${TABLEGEN_OUTPUT})
target_link_libraries(toy-opt PRIVATE Serrate::Serrate)

enable_testing()
find_program(TOY_FILECHECK FileCheck HINTS "${LLVM_TOOLS_BINARY_DIR}" REQUIRED)
foreach(name group_norm repeat uneven)
  add_test(NAME ${name}
           COMMAND sh -c [["$0" --toy-compile --verify-diagnostics "$2" >"$3" && "$1" "$2" --allow-empty <"$3"]]
                   $<TARGET_FILE:toy-opt> "${TOY_FILECHECK}"
                   "${PROJECT_SOURCE_DIR}/test/${name}.mlir" ${name}.out)
endforeach()
