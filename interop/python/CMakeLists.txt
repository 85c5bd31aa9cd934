find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
plait_require(Python "${Python_VERSION}" 3.10)
plait_require(NumPy "${Python_NumPy_VERSION}" 2.1)
find_package(nanobind 3 CONFIG REQUIRED HINTS ${Python_SITELIB})

nanobind_add_module(plait_python FREE_THREADED NB_DOMAIN plait NB_SUPPRESS_WARNINGS NOMINSIZE
  src/array.cpp
  src/backlog.cpp
  src/bodies.cpp
  src/conversions.cpp
  src/copies.cpp
  src/creation.cpp
  src/dtype.cpp
  src/elementwise.cpp
  src/engine.cpp
  src/fallback.cpp
  src/files.cpp
  src/function.cpp
  src/futures.cpp
  src/indices.cpp
  src/interpreter.cpp
  src/memory_order.cpp
  src/module.cpp
  src/mpi.cpp
  src/numbers.cpp
  src/numpy_api.cpp
  src/numpy_memory.cpp
  src/operator_slots.cpp
  src/operators.cpp
  src/random.cpp
  src/sharing.cpp
  src/site.cpp
  src/tiles.cpp
  src/values.cpp
  src/views.cpp)
plait_compile_options(plait_python)
# It includes NumPy's header in another way than the rest.
set_source_files_properties(src/numpy_api.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(plait_python PRIVATE $<$<CONFIG:Release>:-O2>)
# GCC takes the copy of an empty std::optional, inside nanobind, for a read of its value.
target_compile_options(plait_python PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_link_libraries(plait_python PRIVATE plait::plait plait_mpi_core Python::NumPy)
# It exports the C interface, for plug-ins. Another copy of Plait must not replace its own.
target_link_options(plait_python PRIVATE LINKER:-Bsymbolic
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The build folder holds a package that can be imported, with links to the Python sources.
set(package ${PROJECT_BINARY_DIR}/python/plait)
set_target_properties(plait_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB old_links ${package}/*)  # Their sources may have gone.
list(FILTER old_links EXCLUDE REGEX "/_core[.][^/]*$")
if(old_links)
  file(REMOVE_RECURSE ${old_links})
endif()
file(MAKE_DIRECTORY ${package}/_adapters ${package}/mx)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/plait
     plait/*.py plait/py.typed)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/plait/${source} ${package}/${source} SYMBOLIC)
endforeach()

# The stub is made from the native module alone, since the rest of the package adds to its types.
set(bare ${CMAKE_CURRENT_BINARY_DIR}/bare)
file(WRITE ${bare}/plait/__init__.py "")
add_custom_command(TARGET plait_python POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
                   $<TARGET_FILE:plait_python> ${bare}/plait/$<TARGET_FILE_NAME:plait_python>)
nanobind_add_stub(plait_python_stub MODULE plait._core OUTPUT ${package}/_core.pyi INCLUDE_PRIVATE
                  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub.pattern
                  PYTHON_PATH ${bare} DEPENDS plait_python)

if(SKBUILD)
  install(TARGETS plait_python DESTINATION plait)
  install(FILES ${package}/_core.pyi DESTINATION plait)
  install(FILES ../include/plait/c_api.h DESTINATION plait/include/plait)
endif()
