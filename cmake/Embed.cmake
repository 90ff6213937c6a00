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
