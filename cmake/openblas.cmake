# Plait splits a matrix product over its own threads, so BLAS must run on the caller's alone.
# OpenBLAS's thread count is one setting for all its users, so Plait takes a copy of its own: the
# needed part of the static library, as one object whose other symbols are local. A host may link
# and configure any BLAS, this one included, and neither sees the other.
#
# Sets plait_openblas_object, unless PLAIT_SYSTEM_BLAS is on. Debian's serial build would not do,
# since it has no locks.

find_path(PLAIT_CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas-pthread openblas)
if(PLAIT_SYSTEM_BLAS)
  if(NOT PLAIT_CBLAS_INCLUDE_DIR)
    message(FATAL_ERROR "Plait needs cblas.h. To name its folder, set PLAIT_CBLAS_INCLUDE_DIR.")
  endif()
  plait_find_dependency(BLAS)
  return()
endif()
find_library(PLAIT_OPENBLAS_ARCHIVE NAMES libopenblasp.a libopenblas.a PATH_SUFFIXES openblas-pthread)
if(NOT PLAIT_CBLAS_INCLUDE_DIR OR NOT PLAIT_OPENBLAS_ARCHIVE)
  message(FATAL_ERROR "Plait needs cblas.h and the static library of OpenBLAS's pthread build "
                      "(libopenblas-pthread-dev on Debian and Ubuntu). To name them, set "
                      "PLAIT_CBLAS_INCLUDE_DIR and PLAIT_OPENBLAS_ARCHIVE.")
endif()

# GNU's tools, also beside Clang: LLVM's linker cannot make an object from an archive alone.
foreach(tool ld.bfd objcopy)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-prog-name=${tool}
                  OUTPUT_VARIABLE gnu_${tool} OUTPUT_STRIP_TRAILING_WHITESPACE)
endforeach()

set(wanted "")
set(renamed --redefine-sym getenv=plait_blas_getenv)
# It starts before the program's globals, which may multiply, and ends after the engines drain.
foreach(section .init_array .fini_array)
  list(APPEND renamed --rename-section ${section}=${section}.00100)
endforeach()
foreach(function cblas_sgemm cblas_dgemm cblas_cgemm cblas_zgemm cblas_sgemv cblas_dgemv
                 cblas_sdot cblas_ddot openblas_get_config)
  list(APPEND wanted -u ${function})
  list(APPEND renamed --redefine-sym ${function}=plait_${function} -G plait_${function})
endforeach()

set(plait_openblas_object ${CMAKE_CURRENT_BINARY_DIR}/openblas.o)
add_custom_command(
  OUTPUT ${plait_openblas_object}
  COMMAND ${gnu_ld.bfd} -r -d -z noexecstack ${wanted} ${PLAIT_OPENBLAS_ARCHIVE} -o openblas_whole.o
  COMMAND ${gnu_objcopy} ${renamed} openblas_whole.o ${plait_openblas_object}
  COMMAND ${CMAKE_COMMAND} -E rm openblas_whole.o
  DEPENDS ${PLAIT_OPENBLAS_ARCHIVE}
  VERBATIM)
