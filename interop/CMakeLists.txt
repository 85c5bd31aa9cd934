include(${PROJECT_SOURCE_DIR}/cmake/dlpack.cmake)

plait_add_layer(plait
  src/c/arrays.cpp src/c/by_name.cpp src/c/dlpack.cpp src/c/engine.cpp src/c/operations.cpp
  src/c/status.cpp
  src/dlpack_export.cpp src/dlpack_import.cpp src/share.cpp src/npy.cpp src/npy_header.cpp)
# It has the C interface, which only grows, so its soname never changes.
set_target_properties(plait_plait PROPERTIES OUTPUT_NAME plait SOVERSION 0)
# Targets in the same build may include DLPack's header too. It is not installed.
target_link_libraries(plait_plait PUBLIC plait::ops $<BUILD_INTERFACE:plait_dlpack>)
target_compile_definitions(plait_plait PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")

add_subdirectory(mpi)
if(PLAIT_BUILD_PYTHON)
  add_subdirectory(python)
endif()
