# One test for each file, so that they run side by side.

set(peers ${PROJECT_SOURCE_DIR}/build/deps)
set(environment
  PYTHONPATH=${PROJECT_BINARY_DIR}/python
  PYTHONPYCACHEPREFIX=${CMAKE_CURRENT_BINARY_DIR}/cache
  HYPOTHESIS_STORAGE_DIRECTORY=${CMAKE_CURRENT_BINARY_DIR}/hypothesis
  PLAIT_MXNET_PYTHON=${peers}/mxnet/bin/python)

# A test that needs the environment PEER, from `./dev peers`, is skipped without it, unless
# PLAIT_REQUIRE_PEERS is set.
set(with_peer sh -c [[test -e "$0" -o -n "$PLAIT_REQUIRE_PEERS" && exec "$@" || exit 77]])
function(plait_add_python_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PYTHON;PEER" "")
  if(NOT arg_PYTHON)
    set(arg_PYTHON ${Python_EXECUTABLE})
  endif()
  set(command ${arg_PYTHON} -m pytest -q -o pythonpath=${PROJECT_BINARY_DIR}/python
      ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  if(arg_PEER)
    list(PREPEND command ${with_peer} ${peers}/${arg_PEER}/ready)
  endif()
  add_test(NAME Python.${name} COMMAND ${command})
  set_tests_properties(Python.${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 300
                       SKIP_RETURN_CODE 77)
endfunction()

find_package(Python REQUIRED COMPONENTS Interpreter)
foreach(name arrays consumers detection distributed docs embedding engine failures files fusion futures
             in_body inputs layouts like_numpy loops mx namespace numbers numpy params process programs sharing
             small_calls)
  plait_add_python_test(${name})
endforeach()
if(PLAIT_NVCC)
  plait_add_python_test(cuda)
  set_tests_properties(Python.cuda PROPERTIES ENVIRONMENT "${environment};${driver_environment}" LABELS cuda)
endif()
if(NOT PLAIT_REAL_DRIVER)
  plait_add_python_test(releases)
  set_tests_properties(Python.releases PROPERTIES ENVIRONMENT "${environment};${driver_environment}")
endif()
if(TARGET plait::mpi)
  plait_add_python_test(mpi)
  set_tests_properties(Python.mpi PROPERTIES PROCESSORS 2)
endif()
plait_add_python_test(mxnet PEER mxnet)

if(Python_SOABI MATCHES "^cpython-[0-9]+t")  # It is free-threaded, which the frameworks' Python is not.
  add_test(NAME Python.TheGilStaysOff
           COMMAND ${Python_EXECUTABLE} -W error ${CMAKE_CURRENT_SOURCE_DIR}/free_threaded.py)
  set_tests_properties(Python.TheGilStaysOff PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 120)
  set(installation PipInstallsAPackageThatRunsTheTracker)
  set(way folder)
else()
  plait_add_python_test(frameworks PEER frameworks PYTHON ${peers}/frameworks/bin/python)
  set(installation AWheelFromTheSdistRunsTheTracker)
  set(way wheel)
endif()
add_test(NAME Python.${installation} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package.sh ${way} ${Python_EXECUTABLE})
set_tests_properties(Python.${installation} PROPERTIES TIMEOUT 1200 COST 100)
