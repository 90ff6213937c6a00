// Two users with one run_dir. Taking the owner's own rights away makes a folder like another
// user's.
#include <fmt/format.h>
#include <unistd.h>

#include "history/nights.hpp"

namespace hpclaunch::test {
namespace {

class Sharing : public Nights {
 protected:
  Sharing() {
    // Root would read and write whatever the mode.
    if (geteuid() == 0) host->prefix = {"setpriv", "--bounding-set=-dac_override,-dac_read_search"};
  }
  void TearDown() override { local_host()->run({.argv = {"chmod", "-R", "u+rwX", root}}); }

  void set_mode(const std::string& name, int mode) const {
    std::filesystem::permissions(root / name, static_cast<std::filesystem::perms>(mode));
  }
  void set_mode_of_runs(int last, int mode) const {
    for (int run = 1; run <= last; ++run) set_mode(fmt::format("n{}", run), mode);
  }
};

TEST_F(Sharing, ADropDoesNotPassBecauseTheEarlierRunsAreClosed) {
  rates(steady);
  set_mode_of_runs(5, 0);
  const auto says_what_to_set = AllOf(HasSubstr("5 runs cannot be read (n1, n2, n3, n4, n5)"),
                                      HasSubstr("private_runs: false"));
  EXPECT_THAT(error_of([&] { list_runs({site}); }), says_what_to_set);
  EXPECT_THAT(error_of([&] { static_cast<void>(open("n5")); }),
              HasSubstr("1 run cannot be read (n5)"));
  for (const bool has_index : {true, true, false}) {
    if (!has_index) std::filesystem::remove_all(root / ".history");
    const auto drop = rates({70});
    EXPECT_EQ(drop.verdict, Verdict::error);
    EXPECT_THAT(drop.reason, says_what_to_set);
  }
  EXPECT_THAT(open("n8").history().unreadable, says_what_to_set);
  set_mode_of_runs(5, 0700);
  EXPECT_THAT(rates({70}).reason, HasSubstr("baseline of 100"));
}

TEST_F(Sharing, AStrangersRunCostsNobodyTheNight) {
  rates(steady);
  rates({70});
  open("n6").accept();
  set_mode("n6", 0);
  const auto next = rates({100, 100, 100, 100});
  EXPECT_EQ(next.verdict, Verdict::passed);
  EXPECT_THAT(next.reason, HasSubstr("1 run cannot be read (n6)"));
  set_mode_of_runs(10, 0);
  suite = text::replace_all(suite, "nightly", "weekly");
  EXPECT_THAT(rates({1}).reason, AllOf(HasSubstr("too little history"), Not(HasSubstr("read"))));
}

TEST_F(Sharing, AnAcceptanceIsSeenByAllOrRefusedWithTheReason) {
  rates(steady);
  rates({70});
  set_mode("n6", 0555);
  EXPECT_THAT(
      error_of([&] { open("n6").accept(); }),
      AllOf(HasSubstr("you may not write in"), HasSubstr("mode 555"), Not(HasSubstr("Free some"))));
  set_mode("n6", 0755);
  set_mode(".history/nightly", 0555);
  EXPECT_THAT(error_of([&] { open("n6").accept(); }), HasSubstr(".history/nightly, which belongs"));
}

TEST_F(Sharing, TheIndexIsOpenedToAllWhoShareRunDir) {
  rates(steady);
  // A run that could not be added to the index.
  for (const auto& entry : std::filesystem::directory_iterator(root / ".history/nightly")) {
    if (entry.path().extension() == ".n5") std::filesystem::remove(entry);
  }
  set_mode(".history/nightly", 0755);
  set_mode(".", 0775);
  EXPECT_EQ(rates({100}).baselines.at("rate").runs, 5);
  EXPECT_EQ(std::filesystem::status(root / ".history/nightly").permissions(),
            std::filesystem::status(root).permissions());
}

}  // namespace
}  // namespace hpclaunch::test
