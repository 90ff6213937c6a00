<testsuites>
  <testsuite name="outer">
    <testsuite name="inner">
      <testcase name="twin" time="1,234.5"><failure type="yaml" message="first">one</failure><failure message="second"/></testcase>
      <testcase name="twin" time="nonsense"/>
      <testcase name="crash" classname="a.b"><error message="&lt;&#27;[2J&#0;">[[ATTACHMENT|secret.txt]]</error></testcase>
      <testcase name="later"><skipped message="no GPU"/></testcase>
    </testsuite>
    <error message="set-up failed"/>
  </testsuite>
</testsuites>
