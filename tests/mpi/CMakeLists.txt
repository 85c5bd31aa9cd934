# The tsan preset turns it off: ThreadSanitizer cannot see the atomics inside Open MPI.
if(NOT PLAIT_BUILD_MPI)
  return()
elseif(NOT TARGET plait::mpi OR NOT MPIEXEC_EXECUTABLE)
  plait_leave_out(Mpi.IsInstalled "the MPI tests, which need MPI and mpiexec")
  return()
endif()

add_executable(mpi_test exchange_test.cpp failure_test.cpp main.cpp process_test.cpp)
target_include_directories(mpi_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(mpi_test PRIVATE plait::mpi GTest::gmock)
plait_compile_options(mpi_test)
target_compile_options(mpi_test PRIVATE -O0)

# plait_add_ranks_test(NAME RANKS FILTER ENVIRONMENT...) runs some of the tests on every rank.
function(plait_add_ranks_test name ranks filter)
  plait_add_program_test(Mpi.${name} COMMAND mpi_test --gtest_color=no --gtest_filter=${filter}
                         RANKS ${ranks} PRINTS "PASSED  . [1-9]")
  set_property(TEST Mpi.${name} APPEND PROPERTY ENVIRONMENT ${ARGN})
endfunction()

set(both Exchange.*:Failure.*)
plait_add_ranks_test(OneRank 1 Exchange.*)
plait_add_ranks_test(TwoRanks 2 ${both}:Fork.*:Pieces.*)
plait_add_ranks_test(ThreeRanksOnTheSerialSchedule 3 ${both} PLAIT_SCHEDULE=serial)
plait_add_ranks_test(FourRanksOfOneThread 4 ${both} PLAIT_THREADS=1)
plait_add_ranks_test(FiveRanksOnShuffledSchedules 5 ${both} PLAIT_SCHEDULE=shuffle:1)
foreach(name RefusesMpiThatIsNotRunningOrLacksThreads FinalizeFinishesPendingWork)
  plait_add_ranks_test(${name} 2 Process.${name})
endforeach()
if(NOT PLAIT_SANITIZE)
  plait_add_ranks_test(CountsPast2To31 2 Scale.*)
endif()
