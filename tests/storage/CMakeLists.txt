plait_add_tests(storage_test SOURCES storage_test.cpp LIBRARIES plait::storage)
