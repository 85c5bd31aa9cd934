plait_add_tests(array_test SOURCES array_test.cpp detection_test.cpp LIBRARIES plait::ops)
