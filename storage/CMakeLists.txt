plait_add_layer(storage src/budget.cpp src/buffer.cpp src/memory.cpp src/pool.cpp)
target_link_libraries(plait_storage PUBLIC plait::engine)
