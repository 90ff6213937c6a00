#include "model/outputs.hpp"

#include "base/shell.hpp"
#include "hpclaunch/job.hpp"

namespace hpclaunch {
namespace {

// U+FDD0, which Unicode keeps for a program's own use, stands on both sides of the variable's name.
constexpr std::string_view output_marker = "\xEF\xB7\x90";
constexpr std::string_view output_variable_prefix = "HPCLAUNCH_OUTPUT_OF_";

}  // namespace

std::string output_variable(std::string_view job) {
  std::string name(output_variable_prefix);
  for (const char c : job) name += text::is_variable_name(std::string{'_', c}) ? c : '_';
  return name;
}

std::string output_of(const std::string& job) {
  return std::string(output_marker).append(output_variable(job)).append(output_marker);
}

std::vector<OutputPiece> cut_at_outputs(std::string_view text) {
  std::vector<OutputPiece> pieces;
  for (auto open = text.find(output_marker); open != std::string_view::npos;
       open = text.find(output_marker)) {
    const auto rest = text.substr(open + output_marker.size());
    const auto name = rest.substr(0, rest.find(output_marker));
    if (name == rest || !name.starts_with(output_variable_prefix) || !text::is_variable_name(name))
      break;
    if (open > 0) pieces.push_back({text.substr(0, open), false});
    pieces.push_back({name, true});
    text = rest.substr(name.size() + output_marker.size());
  }
  if (!text.empty() || pieces.empty()) pieces.push_back({text, false});
  return pieces;
}

std::string show_outputs(std::string_view text) {
  std::string shown;
  for (const auto& piece : cut_at_outputs(text)) {
    shown.append(piece.is_variable ? "${" : "")
        .append(piece.text)
        .append(piece.is_variable ? "}" : "");
  }
  return shown;
}

}  // namespace hpclaunch
