# All that needs no <mpi.h>. The Python module has it too.
add_library(plait_mpi_core OBJECT EXCLUDE_FROM_ALL src/call.cpp src/channel.cpp src/communicator.cpp
            src/library.cpp src/mailbox.cpp src/matcher.cpp src/progress.cpp src/transfers.cpp)
plait_compile_options(plait_mpi_core)
set_target_properties(plait_mpi_core PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(plait_mpi_core PUBLIC plait::plait)
target_include_directories(plait_mpi_core PUBLIC include src PRIVATE ${PROJECT_SOURCE_DIR}/ops)

if(NOT PLAIT_BUILD_MPI)
  return()
endif()
find_package(MPI 3 QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(STATUS "Leaving out plait::mpi, which needs MPI 3 (libopenmpi-dev on Debian and Ubuntu)")
  return()
endif()

# Python has no Cluster.
add_library(plait_mpi_cluster OBJECT src/cluster.cpp src/cluster_channel.cpp src/codec.cpp src/courier.cpp
            src/history.cpp src/origins.cpp)
plait_compile_options(plait_mpi_cluster)
set_target_properties(plait_mpi_cluster PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(plait_mpi_cluster PUBLIC plait_mpi_core)

plait_add_layer(mpi src/host.cpp $<TARGET_OBJECTS:plait_mpi_cluster> $<TARGET_OBJECTS:plait_mpi_core>)
target_link_libraries(plait_mpi PUBLIC plait::plait MPI::MPI_CXX PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(plait_mpi PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
