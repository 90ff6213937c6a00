hpclaunch_sources(hpclaunch store
  artifacts blob documents job_programs line_records run_folder run_root same_jobs submission)
hpclaunch_sources(hpclaunch store artifact_folder)
foreach(part artifacts attempts files runs test_files)
  hpclaunch_embed(hpclaunch store_${part} store/${part}.sh)
endforeach()
