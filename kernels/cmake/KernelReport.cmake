# Run by the target hpclaunch-kernel-report. Compiles ROOT/SOURCE with the command NVCC, and writes
# STEM.ptx, STEM.registers.txt and, given CUOBJDUMP, STEM.sass.
cmake_path(GET STEM PARENT_PATH folder)
file(MAKE_DIRECTORY "${folder}")
execute_process(COMMAND ${NVCC} "-I${ROOT}" --ptx "${ROOT}/${SOURCE}" -o "${STEM}.ptx"
  -MD -MF "${STEM}.d" COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${NVCC} --cubin --resource-usage "${STEM}.ptx" -o "${STEM}.cubin"
  OUTPUT_VARIABLE registers ERROR_VARIABLE registers COMMAND_ERROR_IS_FATAL ANY)
file(WRITE "${STEM}.registers.txt" "${registers}")
if(CUOBJDUMP)
  # It runs nvdisasm, which lies beside it.
  cmake_path(GET CUOBJDUMP PARENT_PATH programs)
  set(ENV{PATH} "${programs}:$ENV{PATH}")
  execute_process(COMMAND "${CUOBJDUMP}" --dump-sass "${STEM}.cubin" OUTPUT_FILE "${STEM}.sass"
    COMMAND_ERROR_IS_FATAL ANY)
endif()
