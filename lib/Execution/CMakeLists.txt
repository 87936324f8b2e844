serrate_add_library(SerrateExecution
  SOURCES
    Cluster.cpp
    Compile.cpp
    EntryFunction.cpp
    Execute.cpp
    HostCalls.cpp
    HostHardware.cpp
    IdlePools.cpp
    Join.cpp
    MpiCluster.cpp
    RunReport.cpp
    Session.cpp
    SharedLibrary.cpp
    StridedArray.cpp
    ThreadTeam.cpp
    UndoLog.cpp Unshard.cpp
  LINK SerrateArrays SerrateLowering SerrateSource ${CMAKE_DL_LIBS})

if(TARGET serrate_mpi)
  target_link_libraries(SerrateExecution PRIVATE serrate_mpi)
  set_source_files_properties(MpiCluster.cpp PROPERTIES COMPILE_DEFINITIONS SERRATE_HAS_MPI)
endif()
