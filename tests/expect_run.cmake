# Runs PROGRAM with ARGUMENTS, and fails unless it exits with STATUS and its output matches PRINTS.

execute_process(COMMAND ${PROGRAM} ${ARGUMENTS}
                RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
message("${output}")
if(NOT status STREQUAL STATUS)
  message(FATAL_ERROR "the exit status is ${status}, not ${STATUS}")
endif()
if(NOT PRINTS STREQUAL "" AND NOT output MATCHES "${PRINTS}")
  message(FATAL_ERROR "the output does not match '${PRINTS}'")
endif()
