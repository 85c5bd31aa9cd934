find_package(CLI11 2.1 QUIET)
if(NOT CLI11_FOUND)
  if(PLAIT_BUILD_TESTS)
    message(FATAL_ERROR "The tests run plait-stress, which needs CLI11 (Debian's libcli11-dev)")
  endif()
  message(STATUS "CLI11 was not found, so plait-stress is left out")
  return()
endif()

find_package(TBB REQUIRED)
add_executable(plait-stress
  stress/array_program.cpp
  stress/board.cpp
  stress/checks.cpp
  stress/driver.cpp
  stress/heap.cpp
  stress/host_tbb.cpp
  stress/main.cpp
  stress/program.cpp
  stress/scenarios/arrays.cpp
  stress/scenarios/crashes.cpp
  stress/scenarios/embedding.cpp
  stress/scenarios/failure.cpp
  stress/scenarios/fusion.cpp
  stress/scenarios/host.cpp
  stress/scenarios/lifecycle.cpp
  stress/scenarios/lifetime.cpp
  stress/scenarios/programs.cpp
  stress/scenarios/server.cpp
  stress/scenarios/streams.cpp
  stress/scenarios/values.cpp
  stress/supervisor.cpp
  stress/worker.cpp)
target_include_directories(plait-stress PRIVATE stress)
target_link_libraries(plait-stress PRIVATE plait::plait CLI11::CLI11 TBB::tbb ${CMAKE_DL_LIBS})
target_link_options(plait-stress PRIVATE LINKER:--wrap=posix_memalign)
plait_compile_options(plait-stress)
# These build much sooner.
target_compile_options(plait-stress PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(stress/main.cpp PROPERTIES COMPILE_OPTIONS "-O0;-fno-sanitize=all")
set_source_files_properties(stress/host_tbb.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)

if(PLAIT_INSTALL)
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(plait-stress PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  install(TARGETS plait-stress)
endif()
