find_path(PLAIT_RANDOM123_INCLUDE_DIR Random123/philox.h)
if(NOT PLAIT_RANDOM123_INCLUDE_DIR)
  message(FATAL_ERROR "Plait needs the Random123 headers (librandom123-dev on Debian and Ubuntu)")
endif()

plait_add_layer(ops
  cpu/cast.cpp
  cpu/walk.cpp
  src/array.cpp
  src/creation.cpp
  src/detection.cpp
  src/dtype.cpp
  src/layout.cpp
  src/random.cpp
  src/take.cpp
  src/views.cpp)
target_include_directories(plait_ops SYSTEM PRIVATE ${PLAIT_RANDOM123_INCLUDE_DIR})
target_link_libraries(plait_ops PUBLIC plait::storage)
