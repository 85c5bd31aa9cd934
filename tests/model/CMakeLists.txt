# Relacy on the engine's lock-free headers, and spin on models of its protocols; see
# docs/verification.md.

find_path(PLAIT_RELACY relacy/relacy.hpp)
if(PLAIT_RELACY)
  add_executable(lock_free relacy/lock_free.cpp)
  plait_compile_options(lock_free)
  # Relacy switches threads with longjmp, and replaces only the `delete` that takes no size.
  target_compile_options(lock_free PRIVATE -O1 -U_FORTIFY_SOURCE -fno-sized-deallocation)
  # The first has stand-ins for two headers of the second.
  target_include_directories(lock_free PRIVATE relacy ${PROJECT_SOURCE_DIR}/engine/src)
  target_include_directories(lock_free SYSTEM PRIVATE ${PLAIT_RELACY})
  foreach(case ring status pass ref_count)
    add_test(NAME Model.lock_free.${case} COMMAND lock_free ${case})
    add_test(NAME Model.lock_free.${case}_at_length CONFIGURATIONS long
             COMMAND lock_free ${case} 2000000)
  endforeach()
else()
  plait_leave_out(Model.lock_free "the checks under weak memory: Relacy is not installed")
endif()

find_program(PLAIT_SPIN spin)
if(NOT PLAIT_SPIN)
  plait_leave_out(Model "the model checks: spin is not installed")
  return()
endif()

function(add_check name model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" CONFIGURATIONS)
  list(TRANSFORM arg_UNPARSED_ARGUMENTS PREPEND -D REGEX "^[A-Z]")
  add_test(NAME Model.${model}.${name} CONFIGURATIONS ${arg_CONFIGURATIONS}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${CMAKE_CURRENT_SOURCE_DIR}/${model}.pml
                   ${arg_UNPARSED_ARGUMENTS})
  set_tests_properties(Model.${model}.${name} PROPERTIES TIMEOUT 1200)
endfunction()

# holds(MODEL NAME MACROS...): every property holds.
function(holds model name)
  add_check(${name} ${model} ${ARGN})
endfunction()

# The same, for a case that only `ctest -C long` runs.
function(holds_at_length model name)
  add_check(${name} ${model} ${ARGN} --large CONFIGURATIONS long)
  set_tests_properties(Model.${model}.${name} PROPERTIES RESOURCE_LOCK memory)
endfunction()

# breaks(MODEL FAULT PROPERTY MACROS...): with -DFAULT_<FAULT>, the search finds PROPERTY broken.
function(breaks model fault property)
  add_check(${fault}_breaks_${property} ${model} FAULT_${fault} ${ARGN} --breaks ${property})
endfunction()

holds(order reads_and_writes)
holds(order commuting COMMUTES OPS=2 LINKS CAPTURES)
holds_at_length(order four_operations OPS=4)
holds_at_length(order three_workers WORKERS=3)
holds_at_length(order three_commuting COMMUTES)
holds_at_length(order links_and_captures LINKS CAPTURES)
holds_at_length(order two_variables VARS=2 DROPPED=0)
holds_at_length(order two_released VARS=2 OPS=2)
holds_at_length(order commuting_on_two VARS=2 OPS=2 DROPPED=0 COMMUTES)
breaks(order NO_WRITE_AFTER_READ order_kept)
breaks(order NO_JOIN order_kept COMMUTES)
breaks(order LOCK_NOT_HELD one_at_a_time COMMUTES OPS=2)
breaks(order BYPASSED_AND_QUEUED runs_once OPS=2)
breaks(order CLOSE_IGNORES_LOCK none_lost OPS=2)
breaks(order RELEASE_AT_ONCE alive_in_use)
breaks(order UNLOCKED_LATE alive_in_use COMMUTES OPS=1)
breaks(order DROPPER_STAYS_OWNER released_once)

holds(wait two_waiters)
breaks(wait WAKE_TRUSTED not_early)
breaks(wait KEY_AFTER_WATCH no_lost_wake_up)
breaks(wait NOTIFY_WITHOUT_COUNT no_lost_wake_up)
breaks(wait WAITER_CLEARS_WATCHED no_lost_wake_up)
breaks(wait NO_LOCK no_lost_wake_up)
breaks(wait NO_SECOND_LOOK none_lost)

holds(lane two_threads)
holds_at_length(lane four_operations OPS=4)
breaks(lane NO_NOTIFY no_lost_wake_up)
breaks(lane ENDS_THOUGH_CALLED no_lost_wake_up)
breaks(lane NO_RELAY no_lost_wake_up)
breaks(lane WAITER_KEEPS_SLOT no_lost_wake_up)
breaks(lane LIMIT_IGNORED within_limit)

holds(pool late_workers LATE)
holds(pool reserved_core RESERVES)
holds_at_length(pool helping HELPS)
holds_at_length(pool reserved_and_late RESERVES LATE)
holds_at_length(pool reserved_and_sleeping RESERVES SLEEPS)
holds_at_length(pool reserved_and_helping RESERVES HELPS QUEUED=1)
breaks(pool NO_LAST_LOOK no_lost_wake_up)
breaks(pool NO_RELAY no_lost_wake_up)
breaks(pool CALLER_LEAVES_QUIETLY no_lost_wake_up HELPS)
breaks(pool RESERVE_WITHOUT_FALLBACK no_lost_wake_up RESERVES)
breaks(pool CORE_KEPT_FOR_EVER no_long_delay RESERVES)
breaks(pool LATE_NOT_REPLACED no_long_delay LATE)
breaks(pool SLOTS_UNCOUNTED within_slots HELPS)
