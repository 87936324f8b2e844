if(NOT TARGET SerrateExecution)
  message(FATAL_ERROR "The Python package needs SERRATE_ENABLE_COMPILER and SERRATE_ENABLE_RUNTIME.")
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "Python 3.11 or later, with its headers, was not found. "
                      "On Debian: apt-get install python3-dev")
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

serrate_add_library(SerrateCompilation
  SOURCES extension/Compilation.cpp extension/Description.cpp extension/Rules.cpp
  LINK SerrateExecution)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS
                    extension/Module.cpp extension/OwnedSession.cpp extension/Process.cpp
                    extension/Tables.cpp extension/Turns.cpp)
target_link_libraries(_native PRIVATE SerrateCompilation)
target_compile_definitions(_native PRIVATE SERRATE_VERSION="${PROJECT_VERSION}")

# The wheel's layout: the extension, with the commands in bin/ and the runtime in lib/.
if(NOT SKBUILD)
  return()
endif()
set(runtime serrate_runtime)
if(TARGET serrate_mpi)
  list(APPEND runtime serrate_mpi)
endif()
set_target_properties(_native serrate serrate-opt ${runtime} PROPERTIES
                      INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS _native DESTINATION serrate COMPONENT Python)
install(TARGETS serrate serrate-opt DESTINATION serrate/bin COMPONENT Python)
# A wheel can't hold links.
install(TARGETS ${runtime} LIBRARY DESTINATION serrate/lib COMPONENT Python NAMELINK_SKIP)
