<testsuite name="cut">
  <testcase name="whole"/>
  <testcase name="last">
    <fail