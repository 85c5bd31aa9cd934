# The three crashes that MXNet's users reported are in tools/stress/scenarios/crashes.cpp, so that
# users can run them too.
plait_add_program_test(Regression.TheExportTheMatchingLoopAndTheSwappedIndexRunClean
                       COMMAND plait-stress --scenario crashes --seed 5 --rounds 1)
