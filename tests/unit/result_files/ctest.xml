<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="Linux-unknown"
	tests="9"
	failures="2"
	disabled="1"
	skipped="5"
	hostname="n1"
	time="0"
	timestamp="2026-12-30T05:34:27"
	>
	<testcase name="good" classname="good" time="0.00208681" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="solver" classname="solver" time="0.0019112" status="fail">
		<failure message=""/>
		<system-out>residual 3e-2 is too large
</system-out>
	</testcase>
	<testcase name="missing" classname="missing" time="0" status="notrun">
		<skipped message="Unable to find executable"/>
		<system-out>Unable to find executable: ./not-built</system-out>
	</testcase>
	<testcase name="skipped" classname="skipped" time="0.00193169" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<system-out></system-out>
	</testcase>
	<testcase name="skipre" classname="skipre" time="0.00219111" status="notrun">
		<skipped message="SKIP_REGULAR_EXPRESSION_MATCHED"/>
		<system-out>SKIP
</system-out>
	</testcase>
	<testcase name="off" classname="off" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="slow" classname="slow" time="0.202591" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
	<testcase name="needs_file" classname="needs_file" time="0" status="notrun">
		<skipped message="Required Files Missing"/>
		<system-out>Unable to find required file: nothing.dat</system-out>
	</testcase>
	<testcase name="after" classname="after" time="0" status="notrun">
		<skipped message="Fixture dependency failed"/>
		<system-out>Failed test dependencies: solver</system-out>
	</testcase>
</testsuite>
