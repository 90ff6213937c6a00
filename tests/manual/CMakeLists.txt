# The system's Python, which is the one that has the system's packages.
foreach(name examples pages schemas shells)
  add_test(NAME manual.${name} COMMAND /usr/bin/python3 -B -m unittest ${name}_test
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(manual.${name} PROPERTIES LABELS manual
    ENVIRONMENT PROGRAM=$<TARGET_FILE:hpclaunch-cli>)
endforeach()
