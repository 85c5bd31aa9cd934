# Builds and runs every ```cpp and ```c block of the README and the docs. Each is a whole program.

function(plait_add_doc_example page number line language code)
  cmake_path(GET page STEM stem)
  set(name doc_${stem}_${number})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.${language})
  # The #line makes errors point into the page. An unchanged example is not built again.
  file(WRITE ${source}.new "#line ${line} \"${page}\"\n${code}\n")
  file(COPY_FILE ${source}.new ${source} ONLY_IF_DIFFERENT)

  plait_add_whole_program(${name} ${source} Docs.${stem}.Example${number}Runs)
  if(TARGET ${name})
    plait_compile_options(${name})
    if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)  # Asio 1.22 does not see that Clang has coroutines.
      target_compile_definitions(${name} PRIVATE ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)
    endif()
  endif()
endfunction()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

foreach(page IN LISTS pages)
  file(READ ${page} rest)
  set(number 0)
  set(line 1)
  while(rest MATCHES "```(cpp|c)\n")
    set(language ${CMAKE_MATCH_1})
    string(FIND "${rest}" "${CMAKE_MATCH_0}" start)
    string(LENGTH "${CMAKE_MATCH_0}" fence)
    math(EXPR start "${start} + ${fence}")
    string(SUBSTRING "${rest}" 0 ${start} skipped)
    string(SUBSTRING "${rest}" ${start} -1 rest)
    string(FIND "${rest}" "```" end)
    string(SUBSTRING "${rest}" 0 ${end} code)

    string(REGEX REPLACE "[^\n]" "" newlines "${skipped}")
    string(LENGTH "${newlines}" lines)
    math(EXPR line "${line} + ${lines}")
    math(EXPR number "${number} + 1")
    plait_add_doc_example(${page} ${number} ${line} ${language} "${code}")
  endwhile()
endforeach()
