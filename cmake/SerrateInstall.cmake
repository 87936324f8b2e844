# The Serrate:: targets, and the rules that install them as a relocatable package or a .deb.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

option(SERRATE_INSTALL "Add the rules that install Serrate" ${PROJECT_IS_TOP_LEVEL})

set(public_targets Serrate Serrate SerrateCAPI CAPI SerratePlugin Plugin serrate_runtime Runtime
    serrate_mpi Mpi serrate serrate serrate-opt serrate-opt serrate-lsp-server serrate-lsp-server)
set(installed "")
while(public_targets)
  list(POP_FRONT public_targets target name)
  if(NOT TARGET ${target})
    continue()
  endif()
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "EXECUTABLE")
    add_executable(Serrate::${name} ALIAS ${target})
  else()
    add_library(Serrate::${name} ALIAS ${target})
  endif()
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  list(APPEND installed ${target})
endwhile()
if(TARGET serrate_runtime)
  target_include_directories(serrate_runtime INTERFACE
                             "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
endif()
# For mlir-tblgen, under the name that find_package gives it.
set(SERRATE_INCLUDE_DIRS "${PROJECT_SOURCE_DIR}/include" CACHE INTERNAL "")

if(NOT SERRATE_INSTALL)
  return()
endif()

if(SERRATE_ENABLE_COMPILER)
  list(APPEND installed SerrateLayout SerrateSupport SerrateIR SerrateSharding SerrateAnalysis
       SerrateRules SerrateSolver SerrateCost SerrateTransforms SerratePropagation SerratePartition
       SerrateExport SerratePipeline)
  install(DIRECTORY include/serrate include/serrate-c "${PROJECT_BINARY_DIR}/include/serrate"
          TYPE INCLUDE FILES_MATCHING PATTERN *.h PATTERN *.td PATTERN *.h.inc
          PATTERN CMakeFiles EXCLUDE PATTERN Lowering EXCLUDE PATTERN Runtime EXCLUDE)
endif()
if(SERRATE_ENABLE_RUNTIME)
  install(DIRECTORY include/serrate/Runtime DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/serrate")
endif()

# Serrate's own libraries are found relative to each file, and LLVM's where they were at build time.
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_property(TARGET ${installed} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}" "$ORIGIN")
set_property(TARGET ${installed} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${installed} EXPORT Serrate INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Serrate")
install(EXPORT Serrate NAMESPACE Serrate:: FILE SerrateExports.cmake DESTINATION "${package_dir}")
configure_package_config_file(cmake/SerrateConfig.cmake.in package/SerrateConfig.cmake
                              INSTALL_DESTINATION "${package_dir}"
                              PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(package/SerrateConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION "${package_dir}")
install(FILES LICENSE README.md DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/serrate")
install(DIRECTORY docs examples DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/serrate"
        PATTERN build* EXCLUDE)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME serrate)
set(CPACK_PACKAGE_CONTACT "The Serrate developers")
set(CPACK_PACKAGE_DESCRIPTION
    "Compiles a tensor program with a few sharding annotations into one that every device runs.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler")
if(SERRATE_ENABLE_COMPILER)
  set(version ${SERRATE_LLVM_VERSION})
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS
      "libmlir-${version}-dev, llvm-${version}-dev, mlir-${version}-tools, openmpi-bin")
endif()
include(CPack)
