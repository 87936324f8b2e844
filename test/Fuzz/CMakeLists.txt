serrate_add_plain_library(SerrateRandomPrograms
  SOURCES
    Programs/Attention.cpp
    Programs/Builder.cpp
    Programs/ControlFlow.cpp
    Programs/Generate.cpp
    Programs/Indexing.cpp
    Programs/Jagged.cpp
    Programs/Manual.cpp
    Programs/Model.cpp
    Programs/Numbers.cpp
    Programs/Padded.cpp
    Programs/Reshaping.cpp
    Programs/Sorting.cpp
    Programs/Structured.cpp
  Programs/Tables.cpp)
target_include_directories(SerrateRandomPrograms PUBLIC "${PROJECT_SOURCE_DIR}/test")
# Optimising it would take longer than it ever runs.
target_compile_options(SerrateRandomPrograms PRIVATE -O0)

serrate_add_tool(serrate-fuzz
  SOURCES Check.cpp Main.cpp
  LINK SerrateCheck SerrateRandomPrograms)
set_target_properties(serrate-fuzz PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")

if(SERRATE_SANITIZERS MATCHES "address" AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # Only the parsers report their coverage, so that the other tests run no slower.
  set(parsers IR/Attributes.cpp IR/Notation.cpp IR/PythonSyntax.cpp IR/Sharding.cpp
              Layout/Placements.cpp Arrays/Npy.cpp Arrays/Safetensors.cpp)
  list(TRANSFORM parsers PREPEND "${PROJECT_SOURCE_DIR}/lib/")
  set_property(SOURCE ${parsers} TARGET_DIRECTORY SerrateIR SerrateLayout SerrateArrays APPEND
               PROPERTY COMPILE_OPTIONS -fsanitize-coverage=inline-8bit-counters,trace-cmp)
  serrate_add_tool(serrate-fuzz-parsers SOURCES ParserFuzzer.cpp LINK SerrateArrays SerrateIR)
  target_link_options(serrate-fuzz-parsers PRIVATE -fsanitize=fuzzer)
  set_target_properties(serrate-fuzz-parsers PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/test/bin")
endif()
