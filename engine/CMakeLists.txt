find_package(TBB 2021.8 REQUIRED)
find_package(Threads REQUIRED)

plait_add_layer(engine
  src/arena.cpp
  src/blockers.cpp
  src/crew.cpp
  src/engine.cpp
  src/errands.cpp
  src/failures.cpp
  src/fork.cpp
  src/graph.cpp
  src/handles.cpp
  src/life.cpp
  src/loops.cpp
  src/plain_threads.cpp
  src/process.cpp
  src/push.cpp
  src/recycler.cpp
  src/run.cpp
  src/run_ahead.cpp
  src/settings.cpp
  src/side_lane.cpp
  src/streams.cpp
  src/text.cpp
  src/trace.cpp
  src/tracer.cpp
  src/wait.cpp
  src/worker.cpp
  src/yields.cpp)
target_link_libraries(plait_engine PRIVATE TBB::tbb Threads::Threads)
# Nobody replaces these functions at load time, so they can be inlined in position-independent code.
target_compile_options(plait_engine PRIVATE -fno-semantic-interposition)
set_source_files_properties(src/arena.cpp src/yields.cpp PROPERTIES
                            COMPILE_OPTIONS -fno-sanitize=thread)
if(PLAIT_YIELDS)
  target_compile_definitions(plait_engine PRIVATE PLAIT_YIELDS)
endif()
