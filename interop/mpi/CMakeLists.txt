find_package(MPI 3 QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(STATUS "Leaving out plait::mpi, which needs MPI 3 (libopenmpi-dev on Debian and Ubuntu)")
  return()
endif()

plait_add_layer(mpi src/call.cpp src/communicator.cpp src/matcher.cpp src/progress.cpp src/wire.cpp)
target_link_libraries(plait_mpi PUBLIC plait::plait MPI::MPI_CXX)
target_compile_definitions(plait_mpi PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
target_include_directories(plait_mpi PRIVATE ${PROJECT_SOURCE_DIR}/ops)  # For the functors.
