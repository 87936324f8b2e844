find_package(PkgConfig REQUIRED)
# Debian's CMake package for libzip names tools that it does not depend on.
pkg_check_modules(SerrateZip REQUIRED IMPORTED_TARGET GLOBAL libzip)

serrate_add_library(SerrateArrays
  SOURCES Array.cpp ArrayFile.cpp Compare.cpp Join.cpp Npy.cpp Npz.cpp Safetensors.cpp
  LINK SerrateLayout SerrateSupport serrate_runtime)
target_link_libraries(SerrateArrays PRIVATE PkgConfig::SerrateZip)

serrate_add_library(SerrateSource
  SOURCES EntryChoice.cpp Planner.cpp Progress.cpp Source.cpp
  LINK SerratePipeline SerrateReport SerrateSupport)

serrate_add_library(SerrateDriver
  SOURCES
    Cluster.cpp
    Compile.cpp
    EntryFunction.cpp
    Execute.cpp
    HostCalls.cpp
    InputRoles.cpp
    MpiCluster.cpp
    RunReport.cpp
    SeededInputs.cpp
    Session.cpp
    SharedLibrary.cpp
    StridedArray.cpp
    ThreadTeam.cpp
  LINK SerrateArrays SerrateLowering SerrateSource ${CMAKE_DL_LIBS})

if(TARGET serrate_mpi)
  target_link_libraries(SerrateDriver PRIVATE serrate_mpi)
  set_source_files_properties(MpiCluster.cpp PROPERTIES COMPILE_DEFINITIONS SERRATE_HAS_MPI)
endif()
