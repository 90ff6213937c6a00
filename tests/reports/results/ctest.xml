<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="ctest" tests="3" failures="1" disabled="1" time="0">
	<testcase name="good" classname="good" time="0.5" status="run"><system-out>chatter</system-out></testcase>
	<testcase name="bad" classname="bad" time="0.25" status="fail"><failure message=""/><system-out>what it printed</system-out></testcase>
	<testcase name="off" classname="off" time="0" status="disabled"><system-out>Disabled</system-out></testcase>
</testsuite>
