<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="Linux-unknown"
	tests="0"
	failures="0"
	disabled="0"
	skipped="0"
	hostname="n1"
	time="0"
	timestamp="2026-12-30T05:23:20"/>
