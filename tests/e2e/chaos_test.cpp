// Kills the launcher and breaks its link at random points, and counts the damage. For a longer
// campaign, set HPCLAUNCH_CHAOS_FAULTS and HPCLAUNCH_CHAOS_SEED.
#include <fmt/format.h>

#include <csignal>
#include <cstdlib>
#include <random>
#include <thread>

#include "e2e/harness.hpp"

namespace hpclaunch::test {
namespace {

int setting(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : fallback;
}

class Campaign {
 public:
  static constexpr int jobs_per_run = 12;

  explicit Campaign(int seed) : random_(seed) {
    site_.configure("max_jobs", "5");
    // Faults must often fall between the intent, sbatch and the receipt.
    site_.wrap("sbatch", R"(: >$BOX/in-sbatch; sleep 0.05; real "$@"; s=$?; sleep 0.05; exit $s)");
    write_file(site_.dir() / "step.sub", "echo $NAME >>$BOX/ledger\nsrun false\nsrun true\n");
  }

  void play_one_run(int faults_left) {
    const auto name = fmt::format("run{}", ++runs);
    std::string yaml = "jobs:\n";
    for (int i = 0; i < jobs_per_run; ++i) {
      const auto body =
          i % 4 == 1 ? "script: step.sub"
                     : fmt::format("command: 'echo $NAME >>$BOX/ledger; sleep 0.{}; exit {}'",
                                   pick(6), i % 4 == 3 ? 1 : 0);
      yaml += fmt::format("  j{0}: {{variables: {{NAME: {1}-j{0}}}, {2}}}\n", i, name, body);
    }
    site_.configure("transport", pick(4) == 0 ? "openssh" : "libssh");
    submit_ = {"submit", site_.suite(yaml), "--run", name, "--resume"};
    launcher_ = site_.start(submit_);
    for (; faults_left > 0; --faults_left) {
      pause();
      if (!launcher_->is_running() && has_ended(launcher_->finish())) break;
      strike();
    }
    auto result = launcher_->finish();
    // A launcher whose very first connection was broken gives up, as for a misnamed host.
    if (!has_ended(result)) result = site_.run(submit_);
    count_damage(name, result);
    if (rival_) rival_->finish();
    rival_.reset();
  }

  int runs = 0;
  std::map<std::string, int> faults;
  int struck = 0;
  int lost = 0;
  int doubled = 0;
  int orphaned = 0;
  int false_verdicts = 0;

  [[nodiscard]] std::string repeated_submissions() const {
    return site_.sh("find runs -name intent.2 | wc -l");
  }
  [[nodiscard]] std::string missing_receipts() const {
    return site_.sh(
        "echo $(($(find runs -name 'intent.*' | wc -l) - $(find runs -name 'receipt.*' | wc -l)))");
  }

 private:
  int pick(int count) { return static_cast<int>(random_() % count); }

  static bool has_ended(const Finished& result) {
    return result.report.contains("run") && !result.report.at("run").get<std::string>().empty();
  }

  /// For a random time; half the time, until sbatch is about to be called or has just been.
  void pause() {
    using std::chrono::milliseconds;
    const auto marker = site_.dir() / "in-sbatch";
    std::filesystem::remove(marker);
    const bool aims = pick(2) == 0;
    for (int waited = 0; aims && waited < 1500 && !std::filesystem::exists(marker); waited += 5) {
      std::this_thread::sleep_for(milliseconds(5));
    }
    std::this_thread::sleep_for(milliseconds(pick(aims ? 80 : 900)));
  }

  void strike() {
    const int kind = launcher_->is_running() ? pick(20) : 0;
    const char* name = nullptr;
    if (kind < 7) {
      name = "launcher killed";
      launcher_.reset();
      launcher_ = site_.start(submit_);
    } else if (kind < 10) {
      name = "connection dropped";
      site_.signal_logins(SIGKILL);
    } else if (kind < 15) {
      name = "login killed with all that it ran";
      site_.signal_logins(SIGKILL, true);
    } else if (kind < 16) {
      name = "login frozen, launcher replaced, login thawed";
      site_.signal_logins(SIGSTOP, true);
      launcher_.reset();
      launcher_ = site_.start(submit_);
      std::this_thread::sleep_for(std::chrono::milliseconds(pick(7000)));
      site_.signal_logins(SIGCONT, true);
    } else if (kind < 18) {
      name = "second launcher started";
      rival_ = site_.start(submit_);
    } else {
      const char* daemon = kind == 18 ? "sshd" : "slurmctld";
      name = kind == 18 ? "sshd restarted" : "slurmctld restarted";
      if (kind == 18) site_.signal_logins(SIGKILL);
      site_.stop(daemon);
      site_.Sandbox::start(daemon);
    }
    ++faults[name];
    ++struck;
  }

  void count_damage(const std::string& name, const Finished& result) {
    orphaned += static_cast<int>(site_.jobs_in("pending,running").size());
    const auto ledger = site_.lines("ledger");
    for (int i = 0; i < jobs_per_run; ++i) {
      const auto job = fmt::format("j{}", i);
      const auto starts = std::count(ledger.begin(), ledger.end(), fmt::format("{}-{}", name, job));
      const bool right = result.verdict(job) == (i % 2 == 0 ? "passed" : "failed");
      lost += starts == 0 ? 1 : 0;
      doubled += starts > 1 ? 1 : 0;
      false_verdicts += right ? 0 : 1;
      EXPECT_TRUE(starts == 1 && right)
          << name << " " << job << " ran " << starts << " times: " << result;
    }
  }

  Site site_{{"--slurm-conf", "AuthInfo=cred_expire=120"}};
  std::mt19937 random_;
  Words submit_;
  std::unique_ptr<Process> launcher_;
  std::unique_ptr<Process> rival_;
};

TEST(Chaos, LosesDoublesAndOrphansNothing) {
  const int wanted = setting("HPCLAUNCH_CHAOS_FAULTS", 25);
  Campaign campaign(setting("HPCLAUNCH_CHAOS_SEED", 1));
  while (campaign.struck < wanted) campaign.play_one_run(wanted - campaign.struck);

  for (const auto& [name, count] : campaign.faults) fmt::print("{:4} {}\n", count, name);
  fmt::print(
      "{} faults, {} runs, {} jobs; {} intents left with no receipt, {} submissions repeated\n",
      campaign.struck, campaign.runs, campaign.runs * Campaign::jobs_per_run,
      campaign.missing_receipts(), campaign.repeated_submissions());
  fmt::print("lost {}, doubled {}, orphaned {}, false verdicts {}\n", campaign.lost,
             campaign.doubled, campaign.orphaned, campaign.false_verdicts);
  EXPECT_EQ(campaign.lost + campaign.doubled + campaign.orphaned + campaign.false_verdicts, 0);
}

}  // namespace
}  // namespace hpclaunch::test
