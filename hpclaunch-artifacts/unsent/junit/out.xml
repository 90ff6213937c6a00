<testsuite><testcase name="a"><failure/></testcase></testsuite>
