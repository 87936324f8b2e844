set(sources
    Blas.cpp Buffers.cu Collectives.cpp CopyLink.cpp Cumsum.cu Device.cpp EntryPoints.cpp Gemm.cpp
    HostStaging.cpp Link.cpp Modules.cpp NcclLink.cpp Padding.cu Rows.cu SegmentReduce.cu
    StreamCourier.cpp)
list(TRANSFORM sources PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
# The tests compile the same files for the host.
set_property(TARGET serrate_runtime PROPERTY SERRATE_CUDA_SOURCES ${sources})

if(NOT SERRATE_HAS_CUDA)
  target_sources(serrate_runtime PRIVATE Unavailable.cpp)
  return()
endif()

# Only the static CUDA runtime is linked: it loads the driver itself, so a program still starts
# on a machine that has none. cuBLAS and NCCL are loaded when they are needed.
add_library(SerrateCuda OBJECT ${sources} Libraries.cpp)
cmake_path(GET SERRATE_CUDART PARENT_PATH library_folder)
set_property(SOURCE Libraries.cpp PROPERTY COMPILE_DEFINITIONS
             "SERRATE_CUDA_LIBRARY_FOLDER=\"${library_folder}\"")
target_include_directories(SerrateCuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(SerrateCuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>
                       "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warn-on-local-memory-usage>")
target_link_libraries(serrate_runtime PRIVATE SerrateCuda "${SERRATE_CUDART}" ${CMAKE_DL_LIBS} rt)
