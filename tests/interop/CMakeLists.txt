plait_add_tests(interop_test SOURCES c_api_test.cpp c_engine_test.cpp dlpack_test.cpp npy_test.cpp
                LIBRARIES plait::plait)

add_executable(exit_with_arrays exit_with_arrays.cpp)
target_link_libraries(exit_with_arrays PRIVATE plait::plait)
plait_compile_options(exit_with_arrays)
set(runs 200)
if(PLAIT_SANITIZE)
  set(runs 10)
endif()
add_test(NAME Exit.ArraysAndExportsOutliveTheDefaultEngine
         COMMAND sh -c [[for i in $(seq "$1"); do "$0" || exit; done]]
                 $<TARGET_FILE:exit_with_arrays> ${runs})
set_tests_properties(Exit.ArraysAndExportsOutliveTheDefaultEngine PROPERTIES TIMEOUT 120)
