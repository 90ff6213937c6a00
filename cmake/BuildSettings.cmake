# Options and compiler settings that the launcher's targets share.

set(HPCLAUNCH_WORKLOAD AUTO CACHE STRING
  "Build hpclaunch-workload: ON, OFF, or AUTO if MPI or CUDA is found")
option(HPCLAUNCH_INSTALL "Have cmake --install install hpclaunch" ${PROJECT_IS_TOP_LEVEL})
option(HPCLAUNCH_WERROR "Treat compiler warnings as errors" OFF)
option(HPCLAUNCH_SANITIZE "Build the launcher and its tests with ASan and UBSan" OFF)
option(HPCLAUNCH_SMALL_UNITS "Compile in small units: slower in all, but quicker after an edit" OFF)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  find_program(CCACHE_PROGRAM ccache)
  if(CCACHE_PROGRAM AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
    # With no absolute path in the objects, a fresh clone is served from the cache.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      ${CCACHE_PROGRAM})
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=>)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

# Side by side as when installed: the sandbox looks for the workload program beside the CLI.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

function(hpclaunch_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/lib
    ${PROJECT_SOURCE_DIR}/kernels)
  # Optimising, g++ 12 reports overlaps in std::string's operator+, and uninitialised strings in
  # nested aggregates, that cannot happen.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion
    -Wno-sign-conversion "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>"
    $<$<BOOL:${HPCLAUNCH_WERROR}>:-Werror>)
  if(HPCLAUNCH_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=address,undefined
      -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)
    target_link_options(${target} PUBLIC -fsanitize=address,undefined
      PRIVATE $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-no-pie>)
  endif()
endfunction()

# hpclaunch_sources(TARGET FOLDER NAME...) adds FOLDER/NAME.cpp. A compiler spends most of its time on
# templates that every file uses, so a target's files are compiled in a few large units. With
# HPCLAUNCH_SMALL_UNITS, each call makes a unit. -DCMAKE_UNITY_BUILD=OFF keeps all files apart.
function(hpclaunch_sources target folder)
  list(TRANSFORM ARGN REPLACE "(.+)" "${folder}/\\1.cpp" OUTPUT_VARIABLE sources)
  target_sources(${target} PRIVATE ${sources})
  if(NOT DEFINED CMAKE_UNITY_BUILD OR CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 80)
  endif()
  if(HPCLAUNCH_SMALL_UNITS)
    set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
    string(MAKE_C_IDENTIFIER ${folder}_${ARGV2} group)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endif()
endfunction()
