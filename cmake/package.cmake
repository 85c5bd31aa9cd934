# Installs what find_package(plait) and pkg-config read. The layers install their own libraries and
# headers.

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

# plait_install_pc(NAME DESCRIPTION REQUIRES LIBRARIES STATIC_REQUIRES STATIC_LIBRARIES)
function(plait_install_pc name description requires libraries static_requires static_libraries)
  if(static)
    string(APPEND requires " ${static_requires}")
    string(APPEND libraries " ${static_libraries}")
  endif()
  file(RELATIVE_PATH headers_from_here ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plait.pc.in pkgconfig/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/pkgconfig/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

plait_install_pc(plait-engine "${PROJECT_DESCRIPTION}" "" -lplait_engine
                 tbb "-pthread -Wl,-z,nodelete -lstdc++ -lm")
if(TARGET plait::plait)
  string(JOIN " " blas ${BLAS_LIBRARIES})
  plait_install_pc(plait "Plait's engine, arrays and operators" plait-engine
                   "-lplait -lplait_ops -lplait_storage" "libhwy libhwy-contrib" "${blas} -ldl")
endif()
if(TARGET plait::mpi)
  plait_install_pc(plait-mpi "Plait's arrays between ranks; compile with mpicxx" plait -lplait_mpi "" -ldl)
endif()

install(FILES LICENSE TYPE DOC)
