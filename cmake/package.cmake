# Installs what find_package(plait) reads. The layers install their own libraries and headers.

include(CMakePackageConfigHelpers)

set(destination ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
install(EXPORT plait-engine NAMESPACE plait:: DESTINATION ${destination})
if(TARGET plait::plait)
  install(EXPORT plait-arrays NAMESPACE plait:: DESTINATION ${destination})
endif()
if(TARGET plait::mpi)
  install(EXPORT plait-mpi NAMESPACE plait:: DESTINATION ${destination})
endif()

# Only a static library leaves its dependencies to be linked by the consumer.
if(BUILD_SHARED_LIBS)
  set(static FALSE)
else()
  set(static TRUE)
  get_property(array_dependencies GLOBAL PROPERTY PLAIT_DEPENDENCIES)
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/plait-config.cmake.in package/plait-config.cmake @ONLY)
write_basic_package_version_file(package/plait-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${destination})
install(FILES LICENSE TYPE DOC)
