plait_add_tests(storage_test SOURCES storage_test.cpp LIBRARIES plait::storage)
add_test(NAME Layers.HaveNoClassNameInCommon COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/class_names.sh)
