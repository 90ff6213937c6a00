<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="0" failures="0" disabled="0" errors="0" time="0" timestamp="2026-12-30T05:34:31.804" name="AllTests">
</testsuites>
