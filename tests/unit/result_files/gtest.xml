<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="4" failures="1" disabled="1" errors="0" time="0" timestamp="2026-12-30T05:34:31.796" name="AllTests">
  <testsuite name="Sum" tests="4" failures="1" disabled="1" skipped="1" errors="0" time="0" timestamp="2026-12-30T05:34:31.796">
    <testcase name="Right" file="sum_test.cpp" line="2" status="run" result="completed" time="0" timestamp="2026-12-30T05:34:31.796" classname="Sum" />
    <testcase name="Wrong" file="sum_test.cpp" line="3" status="run" result="completed" time="0" timestamp="2026-12-30T05:34:31.796" classname="Sum">
      <failure message="sum_test.cpp:3&#x0A;Expected equality of these values:&#x0A;  1 + 1&#x0A;    Which is: 2&#x0A;  3" type=""><![CDATA[sum_test.cpp:3
Expected equality of these values:
  1 + 1
    Which is: 2
  3]]></failure>
    </testcase>
    <testcase name="Skipped" file="sum_test.cpp" line="4" status="run" result="skipped" time="0" timestamp="2026-12-30T05:34:31.796" classname="Sum">
      <skipped message="sum_test.cpp:4&#x0A;no GPU"><![CDATA[sum_test.cpp:4
no GPU]]></skipped>
    </testcase>
    <testcase name="DISABLED_Off" file="sum_test.cpp" line="5" status="notrun" result="suppressed" time="0" timestamp="1970-01-01T00:00:00.000" classname="Sum" />
  </testsuite>
</testsuites>
