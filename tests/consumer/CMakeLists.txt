# Each test builds project/, a program outside Plait's tree, with one way of getting Plait.

function(plait_add_consumer_test name way)
  add_test(NAME Consumer.${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/consume.sh ${way} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(Consumer.${name} PROPERTIES TIMEOUT 600
                       ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR};MPIEXEC=${MPIEXEC_EXECUTABLE}")
endfunction()

if(PLAIT_INSTALL)
  plait_add_consumer_test(FindsTheEngineAloneInAMovedPrefix engine-package)
  if(TARGET plait::plait)
    plait_add_consumer_test(FindsEverythingInAMovedPrefix whole-package)
    plait_add_consumer_test(LinksTheSystemsBlas system-blas)
    plait_add_consumer_test(LinksSharedLibraries shared-package)
  endif()
  if(TARGET plait::mpi)
    plait_add_consumer_test(FindsMpiWhenAsked mpi-package)
  endif()
endif()
plait_add_consumer_test(EmbedsASubdirectoryWithoutOurTests subdirectory)
plait_add_consumer_test(FetchesFromGitAndInstallsASharedEngine fetch)
if(TARGET plait::plait)
  add_test(NAME Consumer.IsToldInOneLineWhatIsTooOld
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/too_old.sh ${PROJECT_SOURCE_DIR})
  set_tests_properties(Consumer.IsToldInOneLineWhatIsTooOld PROPERTIES TIMEOUT 120
                       ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR}")
endif()

# Never built: it gives the linter the sources' compile commands.
add_library(consumer_sources OBJECT EXCLUDE_FROM_ALL project/loads_plugin.cpp project/plugin.cpp
            project/uses_engine.cpp)
target_compile_definitions(consumer_sources PRIVATE PLUGIN="")
target_link_libraries(consumer_sources PRIVATE plait::engine)
plait_compile_options(consumer_sources)
set_target_properties(consumer_sources PROPERTIES UNITY_BUILD OFF)
if(TARGET plait::plait)
  target_sources(consumer_sources PRIVATE project/uses_arrays.cpp)
  target_link_libraries(consumer_sources PRIVATE plait::plait)
endif()
