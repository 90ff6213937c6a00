# hpclaunch_embed(TARGET NAME FILE) compiles a text file into a target. Its sources then use
#   #include "embedded/NAME.hpp"   for   std::string_view hpclaunch::embedded::NAME
function(hpclaunch_embed target name file)
  cmake_path(ABSOLUTE_PATH file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} content)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${folder}/embedded/${name}.hpp @ONLY CONTENT [[
#pragma once
#include <string_view>
namespace hpclaunch::embedded {
inline constexpr std::string_view @name@ = R"hpclaunch_text(@content@)hpclaunch_text";
}
]])
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

# hpclaunch_embed_folder(TARGET NAME FOLDER) does the same for a folder's text files, without its
# hidden ones and its build folders. hpclaunch::embedded::NAME() gives their paths and contents.
function(hpclaunch_embed_folder target name source)
  file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${source} ${source}/*)
  list(FILTER paths EXCLUDE REGEX "^build|(^|/)\\.|~$")
  list(TRANSFORM paths PREPEND ${source}/ OUTPUT_VARIABLE files)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${folder}/embedded/${name}.hpp @ONLY CONTENT [[
#pragma once
#include <string_view>
#include <utility>
#include <vector>
namespace hpclaunch::embedded {
std::vector<std::pair<std::string_view, std::string_view>> @name@();
}
]])
  file(CONFIGURE OUTPUT ${folder}/${name}.list CONTENT "${paths}")
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/WriteEmbeddedFolder.cmake)
  add_custom_command(OUTPUT ${folder}/${name}.cpp VERBATIM
    COMMAND ${CMAKE_COMMAND} -Dname=${name} -Dsource=${source} -Dfolder=${folder} -P ${script}
    DEPENDS ${files} ${folder}/${name}.list ${script})
  target_sources(${target} PRIVATE ${folder}/${name}.cpp)
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
