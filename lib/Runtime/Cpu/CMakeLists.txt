set(sources Bf16Product.cpp CheckOffsets.cpp Cumsum.cpp Machine.cpp Padding.cpp Product.cpp
    Rows.cpp RowWriter.cpp SegmentReduce.cpp Sort.cpp WindowProduct.cpp)
target_sources(serrate_runtime PRIVATE ${sources})

# GCC vectorises few loops at -O2, and release 12 warns about its own AVX-512 header.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(${sources} TARGET_DIRECTORY serrate_runtime
                              PROPERTIES COMPILE_OPTIONS "-ftree-vectorize;-Wno-maybe-uninitialized")
endif()

# Unoptimised, as under the sanitizers, a matrix product would take a hundred times as long.
set_property(SOURCE Product.cpp TARGET_DIRECTORY serrate_runtime APPEND
             PROPERTY COMPILE_OPTIONS -O2 -ffp-contract=fast)
