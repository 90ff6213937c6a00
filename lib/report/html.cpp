#include "report/html.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/unicode.hpp"
#include "embedded/page_style.hpp"
#include "embedded/page_tables.hpp"
#include "hpclaunch/version.hpp"

namespace hpclaunch::report {

std::string escaped(std::string_view words) {
  std::string html;
  for (const char c : text::printable(words)) {
    const char* entity = c == '&'   ? "&amp;"
                         : c == '<' ? "&lt;"
                         : c == '>' ? "&gt;"
                         : c == '"' ? "&quot;"
                                    : nullptr;
    entity != nullptr ? html += entity : html += c;
  }
  return html;
}

std::string element(const char* name, std::string_view words) {
  return words.empty() ? "" : fmt::format("<{0}>{1}</{0}>", name, escaped(words));
}

std::string badge(std::string_view verdict, std::string_view words) {
  return fmt::format(R"(<span class="badge {}">{}</span>)", verdict, escaped(words));
}

std::string fact_list(const std::vector<Note>& facts) {
  std::string html;
  for (const auto& [label, words] : facts) {
    if (!words.empty()) html += "<div>" + element("dt", label) + element("dd", words) + "</div>";
  }
  return html.empty() ? "" : "<dl>" + html + "</dl>\n";
}

std::string section(const char* title, std::string_view html) {
  return html.empty() ? "" : fmt::format("<section><h2>{}</h2>\n{}</section>\n", title, html);
}

Table::Table(const char* what, const std::vector<std::string>& headings)
    : html_(fmt::format(R"(<div class="table" id="{}"><div class="scroll"><table><thead><tr>)",
                        what)) {
  for (const auto& heading : headings) html_ += element("th", heading);
  html_ += "</thead><tbody>\n";
}

void Table::add(std::string_view verdict, const std::vector<Cell>& cells) {
  // End tags of rows and cells are optional, and would be a tenth of a large page.
  html_ += fmt::format(R"(<tr data-verdict="{}">)", verdict);
  for (const auto& [html, order] : cells) {
    html_ += order && std::isfinite(*order) ? fmt::format(R"(<td data-order="{:.7g}">)", *order)
                                            : "<td>";
    html_ += html;
  }
  html_ += '\n';
}

std::string to_document(const Page& page) {
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{title}: {headline}</title>
<style>{style}</style></head>
<body><header class="{tone}"><h1>{headline}</h1>
{lead}{facts}</header>
<main>
{body}</main>
<footer>hpclaunch {version}</footer>
<script>{tables}{script}</script>
</body></html>
)",
      fmt::arg("title", escaped(page.title)), fmt::arg("headline", escaped(page.headline)),
      fmt::arg("style", embedded::page_style),
      fmt::arg("tone", page.exit_code == 0   ? "passed"
                       : page.exit_code == 1 ? "failed"
                                             : "error"),
      fmt::arg("lead", page.lead_html), fmt::arg("facts", fact_list(page.facts)),
      fmt::arg("body", page.body_html), fmt::arg("version", version()),
      fmt::arg("tables", embedded::page_tables), fmt::arg("script", page.script));
}

}  // namespace hpclaunch::report
