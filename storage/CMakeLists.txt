plait_add_layer(storage
  src/budget.cpp
  src/buffer.cpp
  src/cuda/device_memory.cpp
  src/cuda/device_pool.cpp
  src/cuda/driver.cpp
  src/cuda/foreign_streams.cpp
  src/cuda/stream.cpp
  src/memory.cpp
  src/pool.cpp
  src/spares.cpp)
target_include_directories(plait_storage PRIVATE src)
target_link_libraries(plait_storage PUBLIC plait::engine PRIVATE ${CMAKE_DL_LIBS})
