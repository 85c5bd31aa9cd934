# This release's examples, with their arguments and what they print.

set(test Releases.${release}.Examples)
set(examples ${CMAKE_CURRENT_SOURCE_DIR}/examples)
add_compile_options(-O0)

add_executable(cholesky-${release} examples/cholesky.cpp examples/tiles.cpp)
target_link_libraries(cholesky-${release} PRIVATE plait::engine)
plait_add_program_test(${test}.CholeskyLeavesASmallResidual
                       COMMAND cholesky-${release} 256 32 PRINTS "speed-up=[0-9]")

plait_add_whole_program(track-${release} ${examples}/track.cpp ${test}.TrackFollowsAGeneratedScene
                        PRINTS "frames=300 detections=1260 matches=1232 tracks=28 longest=60")
plait_add_whole_program(allreduce-${release} ${examples}/allreduce.c ${test}.AllreduceCompletesOutOfOrder
                        PRINTS "reduced: 3 2 1 0.*weights: 3 6 9 12.*the peer hung up")
plait_add_whole_program(train-${release} ${examples}/train.cpp ${test}.TrainGivesTheSingleProcessResult
                        PRINTS "ranks=2 loss=")

# The stand-in cannot run what nvcc makes, so the program that runs is compiled for the CPU.
if(TARGET stand_in_driver)
  set_source_files_properties(examples/saxpy.cu PROPERTIES LANGUAGE CXX)
  plait_add_whole_program(saxpy-${release} ${examples}/saxpy.cu ${test}.SaxpyRunsItsOwnKernel
                          PRINTS "10000 of 10000")
  target_link_libraries(saxpy-${release} PRIVATE stand_in_driver)
  add_test(NAME ${test}.SaxpyCompilesWithNvcc
           COMMAND ${PLAIT_NVCC} -std=c++20 -ccbin ${CMAKE_CXX_COMPILER} -c ${examples}/saxpy.cu
                   "-I$<JOIN:$<TARGET_PROPERTY:track-${release},INCLUDE_DIRECTORIES>,;-I>"
           COMMAND_EXPAND_LISTS)
endif()
