cmake_minimum_required(VERSION 3.22)
project(plait VERSION 0.0.1 DESCRIPTION "An embeddable dataflow engine" LANGUAGES CXX)

option(PLAIT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PLAIT_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)
set(PLAIT_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/targets.cmake)

add_subdirectory(engine)

if(PLAIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
