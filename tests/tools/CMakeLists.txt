if(PLAIT_YIELDS)
  set(yields --yields)
endif()

function(add_stress_test name scenario rounds)
  plait_add_program_test(Stress.${name} COMMAND plait-stress --scenario ${scenario}
                         --rounds ${rounds} --seed 1 --threads 6 ${yields} ${ARGN})
endfunction()

add_stress_test(RandomProgramsGiveTheResultOfRunningInPushOrder programs 8)
add_stress_test(DenseProgramsDoToo dense 1)
add_stress_test(SoDoOperatorsInBodies arrays 6)
add_stress_test(FusionChangesNoBitAndNoError fusion 8)
add_stress_test(NorDoTiles tiles 8)
add_stress_test(SoDoValuesReductionsChildrenAndCoroutines values 6)
add_stress_test(MemoryLastsAsLongAsAnythingHoldsIt lifetime 4)
add_stress_test(FailuresFollowTheDataAndARefusedCallHasNoEffect failure 2)
plait_add_program_test(Stress.ALoopOnAnotherLaneRunsThoughMemoryRunsOut
  COMMAND plait-stress --scenario failure --rounds 1 --seed 4065348861 --threads 4)
add_stress_test(EnginesEndForkAndExitUnderLoad lifecycle 3)
add_stress_test(AHostMayUseOneTbbItself host 8)
add_stress_test(AServerAnswersRightlyAmidFailuresAndCancellations server 2)
add_stress_test(ScopesJoinTheirJobsOnEveryLane embedding 8)
if(TARGET stand_in_driver)
  add_stress_test(StreamsKeepThePushOrderToo streams 4 CUDA)
endif()

if(PLAIT_SANITIZE)
  return()
endif()
plait_add_program_test(Stress.RunsEveryScenarioAndTabulatesThem COMMAND plait-stress --seconds 0.1 --seed 1
  PRINTS "programs .*lifetime .*crashes .*failure .*lifecycle .*server .*total .*p99.*streams: left out.*passed")
set_tests_properties(Stress.RunsEveryScenarioAndTabulatesThem PROPERTIES ENVIRONMENT "${no_device}")
plait_add_program_test(Stress.SaysHowToRepeatACrash STATUS 1
  COMMAND plait-stress --scenario drill-crash --seed 7 --threads 3
  PRINTS "Aborted.*round: [^\n]*plait-stress --scenario drill-crash --seed 7 --threads 3")
plait_add_program_test(Stress.FailsOnALeak STATUS 1 COMMAND plait-stress --scenario drill-leak
  PRINTS "a leak: 0 bytes of buffers, [1-9][0-9]+ bytes of heap")
plait_add_program_test(Stress.SaysWhatBlocksAHang STATUS 1
  COMMAND plait-stress --scenario drill-hang --timeout 4
  PRINTS "\"forgotten\".*completion is still open.*a hang")
plait_add_program_test(Stress.NamesABadOption STATUS 2 COMMAND plait-stress --seconds nan
  PRINTS "--seconds: it is \"nan\", but must be")

find_program(PLAIT_PYTHON NAMES python3 python)
if(PLAIT_PYTHON)
  add_test(NAME Stress.EveryPlantedFaultStillApplies
           COMMAND ${PLAIT_PYTHON} -B ${PROJECT_SOURCE_DIR}/tools/planted/plant.py --check)
else()
  plait_leave_out(Stress.EveryPlantedFaultStillApplies "the planted faults, which need Python")
endif()
