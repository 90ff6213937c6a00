// What a site can put in from C++, with no fork.
#include "e2e/harness.hpp"
#include "hpclaunch/hpclaunch.hpp"

namespace hpclaunch::test {
namespace {

class CountingHost : public Host {
 public:
  explicit CountingHost(const SshOptions& options) : real_(ssh_host(options)) {}

  CommandResult run(const Command& command) override {
    ++calls;
    return real_->run(command);
  }

  int calls = 0;

 private:
  std::unique_ptr<Host> real_;
};

class StepCounter : public MetricReader {
 public:
  void read_line(std::string_view line) override {
    if (line == "garbled") throw std::runtime_error("the log is garbled");
    if (line == "step") ++steps_;
  }
  std::map<std::string, double> finish() override { return {{"steps", steps_}}; }

 private:
  double steps_ = 0;
};

TEST(Extensions, RulesRewriteJobsAndRefuseThemAtTheirPlace) {
  const TempDir folder;
  Cluster cluster{.defaults = {.partition = "small"}};
  cluster.rules = {[](Job& job) { job.account = "for-" + job.partition; },
                   [](Job& job) {
                     if (job.nodes > 4) throw InputError(job.account + " may use 4 nodes");
                   }};
  const auto plan_of = [&](const std::string& yaml) {
    return make_plan(load_suite(write_file(folder / "suite.yaml", yaml), cluster), cluster);
  };
  EXPECT_THAT(render(plan_of("jobs: {a: {command: id}}")).at(0).text,
              HasSubstr("--account=for-small"));
  EXPECT_THAT([&] { plan_of("jobs:\n  a: {command: id, nodes: 5}\n  b: {command: id, nodes: 9}"); },
              testing::ThrowsMessage<InputError>(
                  AllOf(HasSubstr("suite.yaml:2:3: error: for-small may use 4 nodes"),
                        HasSubstr("suite.yaml:3:3"))));
}

TEST(Extensions, ARunUsesTheSitesHostTemplateReaderAndHandler) {
  const Site site({"--nodes", "1"});
  auto cluster = load_cluster(site.cluster_file());
  const auto host = std::make_shared<CountingHost>(cluster.ssh);
  cluster.host = host;
  cluster.ssh = {};
  cluster.readers["steps"] = [] { return std::make_unique<StepCounter>(); };
  cluster.defaults.templates = {
      {.name = "command",
       .text = "{{> preamble}}\necho step\nsrun {{container}} bash -c {{command}}\n"}};
  const auto suite = load_suite(site.suite(R"(
defaults: {reader: steps, expect: {steps: {min: 2}}}
jobs:
  enough: {command: echo step}
  few: {command: "true"}
  garbled: {command: echo step; echo garbled})"),
                                cluster);

  std::map<std::string, Outcome> seen;
  auto run = hpclaunch::Run::open_or_create(cluster, "", make_plan(suite, cluster));
  const auto report = run.wait({.on_event = [&](const Event& event) {
    if (event.kind == Event::Kind::job) seen[event.job.name] = event.job.outcome();
  }});
  EXPECT_EQ(report.exit_code(), 1);
  EXPECT_EQ(seen["enough"].verdict, Verdict::passed) << seen["enough"].reason;
  EXPECT_EQ(seen["enough"].metrics["steps"], 2);
  EXPECT_EQ(seen["few"].verdict, Verdict::slow);
  EXPECT_EQ(seen["garbled"].verdict, Verdict::failed);
  EXPECT_THAT(seen["garbled"].reason, HasSubstr("the log is garbled"));
  EXPECT_GT(host->calls, 0);
}

}  // namespace
}  // namespace hpclaunch::test
