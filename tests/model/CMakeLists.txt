# Relacy on the engine's lock-free headers; see docs/testing.md.

find_path(PLAIT_RELACY relacy/relacy.hpp)
if(PLAIT_RELACY)
  add_executable(lock_free relacy/lock_free.cpp)
  plait_compile_options(lock_free)
  # Relacy switches threads with longjmp, and replaces only the `delete` that takes no size.
  target_compile_options(lock_free PRIVATE -O1 -U_FORTIFY_SOURCE -fno-sized-deallocation)
  # The first has stand-ins for two headers of the second.
  target_include_directories(lock_free PRIVATE relacy ${PROJECT_SOURCE_DIR}/engine/src)
  target_include_directories(lock_free SYSTEM PRIVATE ${PLAIT_RELACY})
  foreach(case ring status ref_count)
    add_test(NAME Model.lock_free.${case} COMMAND lock_free ${case})
    add_test(NAME Model.lock_free.${case}_at_length CONFIGURATIONS long
             COMMAND lock_free ${case} 2000000)
  endforeach()
else()
  plait_leave_out(Model.lock_free "the checks under weak memory: Relacy is not installed")
endif()
