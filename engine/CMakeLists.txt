find_package(TBB REQUIRED)
plait_require(oneTBB "${TBB_VERSION}" 2021.8)
find_package(Threads REQUIRED)

# Each folder includes only those before it.
set(sources
  base/lock base/perturbation base/recycler base/text base/tsan
  platform/machine platform/replacement platform/sanitizer platform/settings platform/thread
  sched/arena sched/batches sched/cpu_device sched/parallel_executor sched/queue_executor
  sched/region sched/serial_executor sched/thread_pool sched/worker
  deps/commute_locks deps/compiled_graph deps/declared_order deps/explain deps/failure_log
  deps/tracker deps/uses deps/wait_graph deps/walk
  trace/analysis trace/recorder trace/trace_file trace/writers
  runtime/backpressure runtime/call_frame runtime/check_executor runtime/closure_limit
  runtime/coroutines runtime/deferrals runtime/dispatcher runtime/fork runtime/lifetime
  runtime/main_thread runtime/push runtime/reductions runtime/replay runtime/routes runtime/runtime
  runtime/scope runtime/streams runtime/wait
  process/background process/process
  api/built_in api/caller api/engine api/extension api/graph api/handles api/inline_execution
  api/partition api/polling api/scope api/task_group api/trace api/values)
list(TRANSFORM sources REPLACE .+ src/\\0.cpp)
plait_add_layer(engine ${sources})
target_include_directories(plait_engine PRIVATE src)
target_link_libraries(plait_engine PRIVATE TBB::tbb Threads::Threads ${CMAKE_DL_LIBS})
# Nobody replaces these functions at load time, so they can be inlined in position-independent code.
target_compile_options(plait_engine PRIVATE -fno-semantic-interposition)
set_source_files_properties(src/sched/arena.cpp src/base/perturbation.cpp PROPERTIES
                            COMPILE_OPTIONS -fno-sanitize=thread)
if(PLAIT_YIELDS)
  target_compile_definitions(plait_engine PRIVATE PLAIT_YIELDS)
endif()
if(NOT BUILD_SHARED_LIBS)
  # The engine's threads and oneTBB's may run its code after a dlclose of a plug-in that holds it.
  target_link_options(plait_engine INTERFACE LINKER:-z,nodelete)
endif()
