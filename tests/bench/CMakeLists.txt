# No machine without a GPU ever runs the CUDA benchmark in full, so its results are checked here.
set_target_properties(bench_cuda PROPERTIES EXCLUDE_FROM_ALL OFF)
target_sources(stand_in_driver PRIVATE advance.cpp)
set_source_files_properties(advance.cpp TARGET_DIRECTORY stand_in_driver PROPERTIES
                            SKIP_UNITY_BUILD_INCLUSION ON INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/bench)

plait_add_program_test(Benchmarks.CudaGivesRightResults CUDA COMMAND bench_cuda --brief
                       PRINTS "waiting for each.*ordinary memory.*Every result was right")
plait_add_program_test(Benchmarks.CudaSaysWhyThereIsNoDevice COMMAND bench_cuda STATUS 1
                       PRINTS "^bench_cuda: there is no cuda.0.: ")
set_tests_properties(Benchmarks.CudaSaysWhyThereIsNoDevice PROPERTIES ENVIRONMENT "${no_device}")
