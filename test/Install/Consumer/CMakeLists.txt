# C programs against an installed Serrate: of the C API, and compiled ahead of time.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES C)

find_package(Serrate REQUIRED COMPONENTS ${COMPONENT})
if(COMPONENT STREQUAL "Compiler")
  add_executable(consumer ../../CAPI/CApiTest.c)
  target_link_libraries(consumer PRIVATE Serrate::CAPI)
  return()
endif()

if(TARGET LLVM)
  message(FATAL_ERROR "the runtime alone must not need LLVM")
endif()
set(examples "${PROJECT_SOURCE_DIR}/../../../examples")
add_custom_command(OUTPUT pooling.h libpooling.so
                   COMMAND Serrate::serrate compile "${examples}/jagged_pooling.mlir"
                           -o libpooling.so VERBATIM)
add_executable(consumer "${examples}/ahead_of_time.c" pooling.h)
target_include_directories(consumer PRIVATE "${PROJECT_BINARY_DIR}")
target_link_directories(consumer PRIVATE "${PROJECT_BINARY_DIR}")
target_link_libraries(consumer PRIVATE pooling Serrate::Runtime pthread)
