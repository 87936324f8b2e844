serrate_add_library(SerrateSupport SOURCES Files.cpp Limits.cpp)
