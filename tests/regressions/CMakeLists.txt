plait_add_tests(regression_test SOURCES regression_test.cpp LIBRARIES plait::plait)
