# Sets NCCL_INCLUDE_DIR, NCCL_VERSION and, where the library is there too, NCCL_LIBRARY. The program
# loads NCCL as it runs, so only the header is needed to build it.
include(FindPackageHandleStandardArgs)

function(find_nccl_header)
  find_path(NCCL_INCLUDE_DIR nccl.h PATH_SUFFIXES include NO_DEFAULT_PATH
    HINTS ${NCCL_ROOT} ${NCCL_HOME} ENV NCCL_ROOT ENV NCCL_HOME)
  find_path(NCCL_INCLUDE_DIR nccl.h PATH_SUFFIXES include
    HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ENV CPATH ENV CONDA_PREFIX)
  find_program(NCCL_PYTHON NAMES python3 python)
  if(NOT NCCL_INCLUDE_DIR AND NCCL_PYTHON)
    # NVIDIA's nvidia-nccl-cu12 and -cu13, which PyTorch brings.
    execute_process(COMMAND ${NCCL_PYTHON} -c "import nvidia.nccl as n; print(list(n.__path__)[0])"
      OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    find_path(NCCL_INCLUDE_DIR nccl.h PATH_SUFFIXES include NO_DEFAULT_PATH HINTS ${package})
  endif()
endfunction()

find_nccl_header()
if(NCCL_INCLUDE_DIR)
  file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h NCCL_VERSION REGEX "^#define NCCL_(MAJOR|MINOR|PATCH) ")
  list(TRANSFORM NCCL_VERSION REPLACE "[^0-9]" "")
  list(JOIN NCCL_VERSION . NCCL_VERSION)
  # A Python package has no libnccl.so.
  find_library(NCCL_LIBRARY libnccl.so.2 HINTS ${NCCL_INCLUDE_DIR}/.. PATH_SUFFIXES lib lib64)
endif()
mark_as_advanced(NCCL_INCLUDE_DIR NCCL_LIBRARY NCCL_PYTHON)
find_package_handle_standard_args(NCCL REQUIRED_VARS NCCL_INCLUDE_DIR VERSION_VAR NCCL_VERSION)
