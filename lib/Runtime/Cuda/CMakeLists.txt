target_sources(serrate_runtime PRIVATE Unavailable.cpp)
