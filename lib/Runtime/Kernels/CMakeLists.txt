target_sources(serrate_runtime PRIVATE EntryPoints.cpp Fault.cpp)
