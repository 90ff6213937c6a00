<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="1" skipped="2" tests="5" time="0.135" timestamp="2026-12-30T05:34:28.519739+00:00" hostname="vm"><testcase classname="test_sum" name="test_right" time="0.001" /><testcase classname="test_sum" name="test_wrong" time="0.001"><failure message="assert (1 + 1) == 3">&gt;   def test_wrong(): assert 1 + 1 == 3
                      ^^^^^^^^^^^^^^^^^
E   assert (1 + 1) == 3

test_sum.py:3: AssertionError</failure></testcase><testcase classname="test_sum" name="test_broken" time="0.000"><error message="failed on setup with &quot;file test_sum.py, line 4&#10;  def test_broken(no_such_fixture): pass&#10;E       fixture 'no_such_fixture' not found&#10;&gt;       available fixtures: cache, capfd, capfdbinary, caplog, capsys, capsysbinary, capteesys, doctest_namespace, monkeypatch, pytestconfig, record_property, record_testsuite_property, record_xml_attribute, recwarn, subtests, tmp_path, tmp_path_factory, tmpdir, tmpdir_factory&#10;&gt;       use 'pytest --fixtures [testpath]' for help on them.&#10;&#10;[+1 more line; full report in element text]">file test_sum.py, line 4
  def test_broken(no_such_fixture): pass
E       fixture 'no_such_fixture' not found
&gt;       available fixtures: cache, capfd, capfdbinary, caplog, capsys, capsysbinary, capteesys, doctest_namespace, monkeypatch, pytestconfig, record_property, record_testsuite_property, record_xml_attribute, recwarn, subtests, tmp_path, tmp_path_factory, tmpdir, tmpdir_factory
&gt;       use 'pytest --fixtures [testpath]' for help on them.

test_sum.py:4</error></testcase><testcase classname="test_sum" name="test_skipped" time="0.000"><skipped type="pytest.skip" message="no GPU">test_sum.py:5: no GPU</skipped></testcase><testcase classname="test_sum" name="test_known" time="0.001"><skipped type="pytest.xfail" message="" /></testcase></testsuite></testsuites>