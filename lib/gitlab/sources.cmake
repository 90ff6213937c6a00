find_library(RE2_LIBRARY re2 REQUIRED)
target_link_libraries(hpclaunch PRIVATE ${RE2_LIBRARY})
hpclaunch_sources(hpclaunch gitlab
  expression import includes inputs job_keys job_variables mapping needs notes outline pipeline pipeline_kinds
  repository rules scope shell_code suite_text)
