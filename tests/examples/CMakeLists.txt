plait_add_program_test(Examples.CholeskyLeavesASmallResidual
                       COMMAND cholesky 256 32 PRINTS "speed-up=[0-9]")
plait_add_program_test(Examples.CholeskyRefusesATileThatDoesNotDivideTheOrder
                       COMMAND cholesky 256 24 STATUS 1 PRINTS "tile size, 24, must be")
plait_add_program_test(Examples.CholeskyRefusesASizeThatIsNotANumber
                       COMMAND cholesky 12x STATUS 1 PRINTS "'12x' is not a size")

if(NOT PLAIT_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  plait_add_program_test(Examples.FramesGivesThePlainLoopsWorld COMMAND frames PRINTS "worlds are equal")
endif()
if(TARGET pack)
  plait_add_program_test(Examples.PackStopsAtAMissingFile COMMAND pack ${PROJECT_SOURCE_DIR}/engine
                         PRINTS "files in [0-9]+ bytes.*stopped after.*cannot read no such file")
  plait_add_program_test(Examples.PackNamesAMissingFolder COMMAND pack absent STATUS 1 PRINTS "absent")
endif()
if(TARGET heat)
  plait_add_program_test(Examples.HeatGivesTheSamePlateOnAnyTiles COMMAND heat PRINTS "plates are equal")
endif()
if(TARGET track)
  plait_add_program_test(Examples.TrackFollowsAGeneratedScene COMMAND track
                         PRINTS "tracks=28 longest=60.*Every track is")
  plait_add_program_test(Examples.TrackNamesAMissingFile
                         COMMAND track absent.npy STATUS 1 PRINTS "absent.npy")
  plait_add_program_test(Examples.AllreduceCompletesOutOfOrderFromC COMMAND allreduce
                         PRINTS "arrival: 3 2 1 0.*weights: 3 6 9 12")
endif()

if(TARGET halo)
  plait_add_program_test(Examples.HaloGivesTheSingleProcessPlate COMMAND halo RANKS 3 PRINTS "3 MPI ranks.*one process")
endif()
if(TARGET train)
  plait_add_program_test(Examples.CholeskyOnRanksLeavesASmallResidual COMMAND distributed_cholesky RANKS 4 PRINTS "grid of 2 by 2")
  foreach(ranks 2 4)
    plait_add_program_test(Examples.TrainOn${ranks}RanksGivesTheSingleProcessResult
                           COMMAND train RANKS ${ranks} PRINTS "${ranks} MPI ranks.*The loss fell")
  endforeach()
endif()

if(TARGET saxpy AND PLAIT_REAL_DRIVER)
  plait_add_program_test(Examples.SaxpyRunsItsOwnKernel CUDA COMMAND saxpy PRINTS "10000 of 10000")
elseif(TARGET stand_in_driver)
  # The stand-in cannot run what nvcc makes, so the example is compiled again, for the CPU.
  set(source ${PROJECT_SOURCE_DIR}/examples/saxpy.cu)
  set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
  add_executable(saxpy_on_stand_in ${source})
  target_link_libraries(saxpy_on_stand_in PRIVATE plait::plait stand_in_driver)
  plait_compile_options(saxpy_on_stand_in)
  target_compile_options(saxpy_on_stand_in PRIVATE -O0)
  plait_add_program_test(Examples.SaxpyRunsItsOwnKernel COMMAND saxpy_on_stand_in PRINTS "10000 of 10000")
endif()
if(TARGET saxpy)
  plait_add_program_test(Examples.SaxpyIsSkippedWithoutADevice COMMAND saxpy PRINTS "Skipped: ")
  set_tests_properties(Examples.SaxpyIsSkippedWithoutADevice PROPERTIES ENVIRONMENT "${no_device}")
endif()
