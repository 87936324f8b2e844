set(sources CheckOffsets.cpp Cumsum.cpp Machine.cpp Padding.cpp Rows.cpp RowWriter.cpp
    SegmentReduce.cpp)
target_sources(serrate_runtime PRIVATE ${sources})

# GCC vectorises few loops at -O2.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(${sources} TARGET_DIRECTORY serrate_runtime
                              PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
endif()
