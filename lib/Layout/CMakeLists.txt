serrate_add_plain_library(SerrateLayout SOURCES Cut.cpp Exchange.cpp Mesh.cpp Placements.cpp)
