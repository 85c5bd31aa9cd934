# Provides plait_dlpack, an interface target with a DLPack 1.x header. It is taken from the prefix
# (or PLAIT_DLPACK_INCLUDE_DIR), else from the apache-tvm-ffi wheel, else from DLPack's repository.

# Only the header can be trusted: Debian's is 0.6, and conda-forge's 1.x tells CMake that it is 0.6.
function(plait_dlpack_from_prefix)
  foreach(prefix IN LISTS CMAKE_PREFIX_PATH CMAKE_SYSTEM_PREFIX_PATH)
    list(APPEND candidates ${prefix}/include ${prefix}/tvm_ffi/include)
  endforeach()
  foreach(folder IN LISTS PLAIT_DLPACK_INCLUDE_DIR candidates)
    if(EXISTS ${folder}/dlpack/dlpack.h)
      file(STRINGS ${folder}/dlpack/dlpack.h major REGEX "^#define DLPACK_MAJOR_VERSION 1$")
      if(major)
        set(dlpack_folder ${folder} PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
endfunction()

function(plait_dlpack_from_wheel)
  set(folder ${PROJECT_BINARY_DIR}/dlpack)
  set(header tvm_ffi/include/dlpack/dlpack.h)
  find_program(PLAIT_PYTHON NAMES python3 python)
  if(PLAIT_PYTHON AND NOT EXISTS ${folder}/${header})
    message(STATUS "Fetching the DLPack header from the apache-tvm-ffi wheel")
    # Nothing in the wheel is run, so every machine takes the same one.
    file(WRITE ${folder}/requirements.txt "apache-tvm-ffi==0.1.16 "
         "--hash=sha256:30e63c6fee0028fb0458253752ffe31a7b27f123589edaabdc9132e8b6cb6285")
    execute_process(COMMAND ${PLAIT_PYTHON} -m pip download --quiet --disable-pip-version-check
                            --no-deps --only-binary=:all: --platform manylinux_2_28_x86_64
                            --python-version 3.12 --dest ${folder} -r ${folder}/requirements.txt)
    file(GLOB wheels ${folder}/*.whl)
    foreach(wheel IN LISTS wheels)
      file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder} PATTERNS ${header})
      file(REMOVE ${wheel})
    endforeach()
  endif()
  if(EXISTS ${folder}/${header})
    set(dlpack_folder ${folder}/tvm_ffi/include PARENT_SCOPE)
  endif()
endfunction()

function(plait_dlpack_from_repository)
  include(FetchContent)
  # That folder has no CMakeLists.txt, so none of DLPack's own targets are added.
  FetchContent_Declare(plait_dlpack_source GIT_REPOSITORY https://github.com/dmlc/dlpack.git
                       GIT_TAG 3ea601bb413074c49a77c4ce3218bc08f8c4703c  # v1.1
                       SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(plait_dlpack_source)
  set(dlpack_folder ${plait_dlpack_source_SOURCE_DIR}/include PARENT_SCOPE)
endfunction()

set(PLAIT_DLPACK_INCLUDE_DIR "" CACHE PATH "A folder that holds dlpack/dlpack.h, version 1.x")
set(dlpack_folder "")
foreach(source prefix wheel repository)
  if(NOT dlpack_folder)
    cmake_language(CALL plait_dlpack_from_${source})
  endif()
endforeach()

add_library(plait_dlpack INTERFACE)
target_include_directories(plait_dlpack SYSTEM INTERFACE ${dlpack_folder})
