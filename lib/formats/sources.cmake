find_package(pugixml REQUIRED)
target_link_libraries(hpclaunch PRIVATE pugixml::pugixml)
hpclaunch_sources(hpclaunch text layout verdicts)
hpclaunch_sources(hpclaunch formats
  advice csv digest html junit junit_reader markdown nodes_page prometheus run_data run_page
  summary)
hpclaunch_embed(hpclaunch page_charts formats/page/charts.js)
hpclaunch_embed(hpclaunch page_run formats/page/run.js)
hpclaunch_embed(hpclaunch page_style formats/page/style.css)
hpclaunch_embed(hpclaunch page_tables formats/page/tables.js)
