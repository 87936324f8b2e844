serrate_add_library(SerrateArrays
  SOURCES
    Array.cpp
    ArrayFile.cpp
    Compare.cpp
    Npy.cpp
    Npz.cpp
    Safetensors.cpp
  LINK SerrateLayout SerrateSupport serrate_runtime)

find_package(PkgConfig REQUIRED)
# Debian's CMake package for libzip names tools that it does not depend on.
pkg_check_modules(SerrateZip REQUIRED IMPORTED_TARGET GLOBAL libzip)
target_link_libraries(SerrateArrays PRIVATE PkgConfig::SerrateZip)
