# Each folder holds a release's programs, and files that it saved. They must work with this tree.
# tests/python/test_releases.py runs the Python programs and opens the pickles.

# The programs are built as a user's would be: without our warnings, and out of the linter's sight.
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_EXTENSIONS OFF)

plait_add_tests(releases_test SOURCES npy_test.cpp LIBRARIES plait::plait)
target_compile_definitions(releases_test PRIVATE PLAIT_RELEASES="${CMAKE_CURRENT_SOURCE_DIR}")
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)

file(GLOB releases CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} [0-9]*)
foreach(release IN LISTS releases)
  add_test(NAME Releases.${release}.NoFileIsChangedOrMissing
           COMMAND sha256sum --check --quiet SHA256SUMS
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/${release})

  file(GLOB blocks CONFIGURE_DEPENDS ${release}/docs/*.c ${release}/docs/*.cpp)
  foreach(block IN LISTS blocks)
    cmake_path(GET block STEM stem)
    plait_add_whole_program(${stem}-${release} ${block} Releases.${release}.Docs.${stem}.Runs)
  endforeach()
  add_subdirectory(${release})
endforeach()
