// Usage: launcher SUITE CLUSTER
#include <hpclaunch/hpclaunch.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) throw hpclaunch::InputError("give a suite file and a cluster");
  const auto cluster = hpclaunch::load_cluster(argv[2]);
  auto suite = hpclaunch::load_suite(argv[1], cluster);
  for (auto& job : suite.jobs) job.mounts.push_back({.source = "/lustre/data", .target = "/data"});
  auto run = hpclaunch::Run::open_or_create(cluster, "", hpclaunch::make_plan(suite, cluster));
  const auto report = run.wait();
  std::cout << to_json(report);
  return report.exit_code();
} catch (const hpclaunch::InputError& error) {
  std::cerr << error.what() << "\n";
  return 2;
} catch (const hpclaunch::Error& error) {
  std::cerr << error.what() << "\n";
  return 3;
}
