# The same tests run on the stand-in driver or, with PLAIT_REAL_DRIVER, on the machine's own.

find_package(hwy REQUIRED)
plait_add_tests(cuda_test
  SOURCES dlpack_test.cpp driver_test.cpp memory_test.cpp operator_test.cpp stream_test.cpp ../ops/samples.cpp
  LIBRARIES plait::plait hwy::hwy ${CMAKE_DL_LIBS}
  PROPERTIES ENVIRONMENT "${driver_environment}" LABELS cuda)
target_include_directories(cuda_test PRIVATE ../support/driver/include)
target_include_directories(cuda_test SYSTEM PRIVATE ${PLAIT_CUDA_INCLUDE_DIR})
add_dependencies(cuda_test stand_in_driver)
