# How Plait's own targets are declared and compiled.

include(GNUInstallDirs)

# Applies the project's warnings and sanitizers to one of its targets.
function(plait_compile_options target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF C_STANDARD 99 C_EXTENSIONS OFF)
  # Most of a source's time, in the compiler and the linter, goes to the standard headers.
  if(NOT DEFINED CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  endif()
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion
                         -Wno-sign-conversion $<$<BOOL:${PLAIT_WARNINGS_AS_ERRORS}>:-Werror>)
  # Clang reports a deprecated call inside GCC 12's std::stable_sort, and an `omp simd` loop that it
  # leaves scalar.
  target_compile_options(${target} PRIVATE
                         "$<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations;-Wno-pass-failed>")
  if(PLAIT_SANITIZE)
    set(sanitize -fsanitize=${PLAIT_SANITIZE})
    if(PLAIT_SANITIZE STREQUAL "address")
      list(APPEND sanitize -fsanitize=undefined,float-cast-overflow)
    endif()
    target_compile_options(${target} PRIVATE ${sanitize}
                           -fno-sanitize-recover=all -fno-omit-frame-pointer)
    # Instrumented code gives GCC false alarms; the release build still has this warning.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
    string(TOUPPER ${PLAIT_SANITIZE} kind)
    target_compile_definitions(${target} PRIVATE PLAIT_SANITIZED PLAIT_SANITIZED_${kind})
    target_link_options(${target} PUBLIC ${sanitize})
  endif()
endfunction()

# plait_add_layer(NAME SOURCES...) makes the library plait::NAME, with ./include as its headers.
function(plait_add_layer name)
  add_library(plait_${name} ${ARGN})
  add_library(plait::${name} ALIAS plait_${name})
  set_target_properties(plait_${name} PROPERTIES
                        EXPORT_NAME ${name}
                        POSITION_INDEPENDENT_CODE ON
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                        INSTALL_RPATH $ORIGIN)
  target_include_directories(plait_${name} PUBLIC
                             $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  plait_compile_options(plait_${name})
  # A host's -fsanitize=thread would see Plait's own locks, which order all operations and so hide
  # its races. The engine tells the sanitizer the declared order instead.
  if(NOT PLAIT_SANITIZE)
    target_compile_options(plait_${name} PRIVATE -fno-sanitize=thread)
  endif()
  # Or GCC would inline no function that a header declares, lest another library replace it.
  target_compile_options(plait_${name} PRIVATE -fno-semantic-interposition)
  if(BUILD_SHARED_LIBS)
    # oneTBB's workers and foreign deleters may call into the library after a dlclose.
    target_link_options(plait_${name} PRIVATE LINKER:-z,nodelete)
    set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
    target_link_options(plait_${name} PRIVATE LINKER:--version-script=${exports})
    set_target_properties(plait_${name} PROPERTIES VISIBILITY_INLINES_HIDDEN ON LINK_DEPENDS ${exports})
  endif()

  if(PLAIT_INSTALL)
    if(name MATCHES "^(engine|mpi)$")
      install(TARGETS plait_${name} EXPORT plait-${name})
    else()
      install(TARGETS plait_${name} EXPORT plait-arrays)
    endif()
    # What only Plait's own layers include stays behind.
    install(DIRECTORY include/ TYPE INCLUDE PATTERN detail EXCLUDE)
  endif()
endfunction()

# plait_find_dependency(PACKAGE ARGUMENTS...) finds a package that a layer above the engine links,
# and has the installed plait-config.cmake find it too. One that only supplies headers to our own
# sources needs neither: link it as $<BUILD_INTERFACE:...>.
macro(plait_find_dependency)
  find_package(${ARGV} REQUIRED)
  string(JOIN " " plait_arguments ${ARGV})
  set_property(GLOBAL APPEND PROPERTY PLAIT_DEPENDENCIES "${plait_arguments}")
endmacro()
