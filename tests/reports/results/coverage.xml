<coverage line-rate="0.5"><testcase name="no test"/></coverage>
