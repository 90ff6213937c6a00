hpclaunch_sources(hpclaunch fleet
  accounting check_index check_report documents job_table read record_store records run_index
  shares stored_checks trials)
hpclaunch_embed(hpclaunch fleet_record_store fleet/record_store.sh)
