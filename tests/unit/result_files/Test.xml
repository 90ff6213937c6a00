<?xml version="1.0" encoding="UTF-8"?>
<Site BuildName="Linux-unknown"
	BuildStamp="20261230-0523-Experimental"
	Name="n1"
	Generator="ctest-3.25.1"
	CompilerName=""
	CompilerVersion=""
	Is64Bits="1"
	>
	<Testing>
		<StartDateTime>Dec 30 05:34 UTC</StartDateTime>
		<StartTestTime>1798608867</StartTestTime>
		<TestList>
			<Test>./good</Test>
			<Test>./solver</Test>
			<Test>./missing</Test>
			<Test>./skipped</Test>
			<Test>./skipre</Test>
			<Test>./off</Test>
			<Test>./slow</Test>
			<Test>./needs_file</Test>
			<Test>./after</Test>
		</TestList>
		<Test Status="passed">
			<Name>good</Name>
			<Path>.</Path>
			<FullName>./good</FullName>
			<FullCommandLine>/usr/bin/true</FullCommandLine>
			<Results>
				<NamedMeasurement type="numeric/double" name="Execution Time">
					<Value>0.00208681</Value>
				</NamedMeasurement>
				<NamedMeasurement type="numeric/double" name="Processors">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Completed</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Command Line">
					<Value>/usr/bin/true</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Environment">
					<Value>#CTEST_RESOURCE_GROUP_COUNT=</Value>
				</NamedMeasurement>
				<Measurement>
					<Value></Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="failed">
			<Name>solver</Name>
			<Path>.</Path>
			<FullName>./solver</FullName>
			<FullCommandLine>/usr/bin/sh "-c" "echo residual 3e-2 is too large; exit 1"</FullCommandLine>
			<Results>
				<NamedMeasurement type="text/string" name="Exit Code">
					<Value>Failed</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Exit Value">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="numeric/double" name="Execution Time">
					<Value>0.0019112</Value>
				</NamedMeasurement>
				<NamedMeasurement type="numeric/double" name="Processors">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Completed</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Command Line">
					<Value>/usr/bin/sh "-c" "echo residual 3e-2 is too large; exit 1"</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Environment">
					<Value>#CTEST_RESOURCE_GROUP_COUNT=</Value>
				</NamedMeasurement>
				<Measurement>
					<Value>residual 3e-2 is too large
</Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>missing</Name>
			<Path>.</Path>
			<FullName>./missing</FullName>
			<FullCommandLine></FullCommandLine>
			<Results>
				<NamedMeasurement type="numeric/double" name="Processors">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Unable to find executable</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Command Line">
					<Value></Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Environment">
					<Value></Value>
				</NamedMeasurement>
				<Measurement>
					<Value>Unable to find executable: ./not-built</Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>skipped</Name>
			<Path>.</Path>
			<FullName>./skipped</FullName>
			<FullCommandLine>/usr/bin/sh "-c" "exit 77"</FullCommandLine>
			<Results>
				<NamedMeasurement type="numeric/double" name="Processors">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>SKIP_RETURN_CODE=77</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Command Line">
					<Value>/usr/bin/sh "-c" "exit 77"</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Environment">
					<Value>#CTEST_RESOURCE_GROUP_COUNT=</Value>
				</NamedMeasurement>
				<Measurement>
					<Value></Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>skipre</Name>
			<Path>.</Path>
			<FullName>./skipre</FullName>
			<FullCommandLine>/usr/bin/echo "SKIP"</FullCommandLine>
			<Results>
				<NamedMeasurement type="numeric/double" name="Processors">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>SKIP_REGULAR_EXPRESSION_MATCHED</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Command Line">
					<Value>/usr/bin/echo "SKIP"</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Environment">
					<Value>#CTEST_RESOURCE_GROUP_COUNT=</Value>
				</NamedMeasurement>
				<Measurement>
					<Value>SKIP
</Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>off</Name>
			<Path>.</Path>
			<FullName>./off</FullName>
			<FullCommandLine></FullCommandLine>
			<Results>
				<NamedMeasurement type="numeric/double" name="Processors">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Disabled</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Command Line">
					<Value></Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Environment">
					<Value></Value>
				</NamedMeasurement>
				<Measurement>
					<Value>Disabled</Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="failed">
			<Name>slow</Name>
			<Path>.</Path>
			<FullName>./slow</FullName>
			<FullCommandLine>/usr/bin/sleep "5"</FullCommandLine>
			<Results>
				<NamedMeasurement type="text/string" name="Exit Code">
					<Value>Timeout</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Exit Value">
					<Value>0</Value>
				</NamedMeasurement>
				<NamedMeasurement type="numeric/double" name="Execution Time">
					<Value>0.202591</Value>
				</NamedMeasurement>
				<NamedMeasurement type="numeric/double" name="Processors">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Completed</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Command Line">
					<Value>/usr/bin/sleep "5"</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Environment">
					<Value>#CTEST_RESOURCE_GROUP_COUNT=</Value>
				</NamedMeasurement>
				<Measurement>
					<Value></Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>needs_file</Name>
			<Path>.</Path>
			<FullName>./needs_file</FullName>
			<FullCommandLine></FullCommandLine>
			<Results>
				<NamedMeasurement type="numeric/double" name="Processors">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Required Files Missing</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Command Line">
					<Value></Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Environment">
					<Value></Value>
				</NamedMeasurement>
				<Measurement>
					<Value>Unable to find required file: nothing.dat</Value>
				</Measurement>
			</Results>
		</Test>
		<Test Status="notrun">
			<Name>after</Name>
			<Path>.</Path>
			<FullName>./after</FullName>
			<FullCommandLine></FullCommandLine>
			<Results>
				<NamedMeasurement type="numeric/double" name="Processors">
					<Value>1</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Completion Status">
					<Value>Fixture dependency failed</Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Command Line">
					<Value></Value>
				</NamedMeasurement>
				<NamedMeasurement type="text/string" name="Environment">
					<Value></Value>
				</NamedMeasurement>
				<Measurement>
					<Value>Failed test dependencies: solver</Value>
				</Measurement>
			</Results>
		</Test>
		<EndDateTime>Dec 30 05:34 UTC</EndDateTime>
		<EndTestTime>1798608868</EndTestTime>
		<ElapsedMinutes>0</ElapsedMinutes>
	</Testing>
</Site>
