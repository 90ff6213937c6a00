// How ranks meet and take their GPUs, and what they say when they cannot.
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "emulated/emulation.hpp"
#include "run/gpu_choice.hpp"
#include "run/launch.hpp"

namespace hpclaunch::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string brief_allreduce = "allreduce --sizes 8 -n 1 -w 0";

/// On one node. Each letter of a view is a GPU.
workload::GpuChoice choice_for(const std::vector<std::string>& views,
                               const std::string& installed = "") {
  std::vector<workload::GpuOffer> offers;
  for (const std::string& view : views) {
    workload::GpuOffer offer;
    for (const char gpu : view) offer.visible.push_back({{gpu}, "model"});
    for (const char gpu : installed) offer.installed.push_back({gpu});
    offers.push_back(workload::read_offer(offer_text(offer)));
  }
  return choose_gpus(offers);
}

std::string taken(const std::vector<std::string>& views) {
  std::string gpus;
  for (const auto& assignment : choice_for(views).assignments) gpus += assignment.name.bus_id;
  return gpus;
}

bool can_all_differ(const std::vector<std::string>& views, const std::string& so_far = "") {
  if (so_far.size() == views.size()) return true;
  return std::ranges::any_of(views[so_far.size()], [&](char gpu) {
    return so_far.find(gpu) == std::string::npos && can_all_differ(views, so_far + gpu);
  });
}

TEST(GpuChoice, FollowsEachWayOfShowingGpus) {
  EXPECT_EQ(taken({"abcd", "abcd", "abcd"}), "abc");
  EXPECT_EQ(taken({"c", "a", "b"}), "cab");
  EXPECT_EQ(taken({"ab", "cd"}), "ac");
  EXPECT_EQ(taken({"ab", "cd", "ab", "cd"}), "acbd");
  EXPECT_EQ(taken({"ab", "a"}), "ba");
  EXPECT_THAT(choice_for({"a", "a", "bc"}).suspects.at(0).reason, HasSubstr("--gpu-bind"));
  const workload::GpuChoice part_of_a_node = choice_for({"d", "b"}, "dcba");
  EXPECT_EQ(part_of_a_node.assignments.at(1).ordinal, 0);
  EXPECT_EQ(part_of_a_node.assignments.at(0).name.index, 3);
  EXPECT_EQ(part_of_a_node.assignments.at(1).name.index, 1);
}

TEST(GpuChoice, CountsEachRanksShareOfTheCpus) {
  const auto warnings_for = [](const std::vector<std::vector<int>>& masks) {
    std::vector<workload::GpuOffer> offers(masks.size());
    for (size_t rank = 0; rank < masks.size(); ++rank) {
      offers[rank].visible = {{"a", "model"}, {"b", "model"}};
      offers[rank].cpus = masks[rank];
      offers[rank] = workload::read_offer(offer_text(offers[rank]));
    }
    return choose_gpus(offers).warnings({"n", "n"});
  };
  EXPECT_THAT(warnings_for({{0, 1}, {2, 3}}), IsEmpty());
  EXPECT_THAT(warnings_for({{0, 1, 2, 3}, {0, 1, 2, 3}}), IsEmpty());
  EXPECT_THAT(warnings_for({{}, {}}), IsEmpty());
  EXPECT_THAT(warnings_for({{0, 1, 2}, {3}}), ElementsAre(HasSubstr("rank 1 on n has one CPU")));
  EXPECT_THAT(warnings_for({{0, 1}, {0, 1}}), ElementsAre(HasSubstr("(and 1 more) has one CPU")));
}

TEST(GpuChoice, GivesAllRanksDifferentGpusWheneverThatIsPossible) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<std::string> views(1 + random() % 5);
    for (std::string& view : views) {
      for (const char gpu : std::string("abcde")) view += std::string(random() % 3 / 2, gpu);
    }
    const workload::GpuChoice choice = choice_for(views);
    ASSERT_EQ(choice.suspects.empty(), can_all_differ(views)) << testing::PrintToString(views);
    std::set<char> gpus;
    for (size_t rank = 0; rank < choice.assignments.size(); ++rank) {
      EXPECT_TRUE(gpus.insert(views[rank].at(choice.assignments[rank].ordinal)).second);
    }
  }
}

TEST(GpuChoice, ADamagedOfferIsARefusal) {
  const std::string whole = workload::offer_text({});
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_NE(workload::read_offer(whole.substr(0, length)).problem, "") << length;
  }
}

TEST(EmulatedStart, EachOfSlurmsWaysGivesEachRankItsOwnGpu) {
  const Sandbox sandbox;
  struct Way {
    const char* flags;
    const char* second_bus_id;
  };
  for (const Way& way :
       {Way{"--mpi=none --gpus-per-node=2", "0000:2a:00.0"},
        {"--mpi=pmix --gres=gpu:4", "0000:2a:00.0"},
        {"--mpi=pmi2 --gpus-per-task=1", "0000:2a:00.0"},
        {"--mpi=none --gpus-per-task=2", "0000:3a:00.0"},
        {"--mpi=none --gpus-per-node=8 --gpu-bind=map_gpu:7,4", "0000:5a:00.0"},
        {"--mpi=none --gpus-per-node=2 --gpu-bind=mask_gpu:0x3,0x1", "0000:1a:00.0"}}) {
    // No --backend: a job that was given GPUs takes them.
    const WorkloadRun run = run_on_slurm(
        sandbox, brief_allreduce, emulated_prefix(),
        std::string("--nodes=2 --ntasks=4 --ntasks-per-node=2 --kill-on-bad-exit=1 ") + way.flags,
        emulated_program("asan"));
    ASSERT_EQ(run.code, 0) << way.flags << ": " << run.err;
    EXPECT_EQ(run.text("/backend"), "nccl");
    EXPECT_EQ(run.text("/gpus/1/node"), run.text("/gpus/0/node"));
    EXPECT_EQ(run.text("/gpus/1/bus_id"), way.second_bus_id) << way.flags;
    EXPECT_THAT(run.litter, testing::IsEmpty());
  }
  const WorkloadRun crowded =
      run_on_slurm(sandbox, brief_allreduce, emulated_prefix(),
                   "--nodes=1 --ntasks=3 --gpus-per-node=2 --mpi=none --kill-on-bad-exit=1",
                   emulated_program("asan"));
  EXPECT_THAT(crowded.reason,
              ContainsRegex("^rank 2 on n. has no GPU of its own: the 3 ranks on that node see 2"));
}

TEST(EmulatedStart, RanksMeetThroughMpiWhereItIsOffered) {
  ReferenceModel model = model_for_every_path();
  const WorkloadRun run = run_ranks(3, model.arguments() + " --backend nccl", emulated_prefix(),
                                    emulated_program("asan"));
  ASSERT_EQ(run.code, 0) << run.err;
  EXPECT_EQ(run.text("/checksum"), model.checksum());
  EXPECT_THAT(run.text("/versions/mpi"), HasSubstr("MPI"));
}

TEST(EmulatedStart, AnMpiThatSpeaksNoPmixIsStartedOnlyWhenOfferedPmi) {
  const auto run = [](const std::string& variable) {
    const std::string offer = "sh -c 'exec env " + variable + R"(=$SLURM_PROCID "$@"' -)";
    return run_emulated(2, brief_allreduce, offer, "other-mpi");
  };
  EXPECT_EQ(run("PMIX_RANK").verdict, "passed");
  EXPECT_THAT(run("PMI_RANK").reason, HasSubstr("the other MPI was started"));
}

TEST(EmulatedStart, ARankWithOneCpuIsWarnedOf) {
  const std::string cpu = std::to_string(workload::allowed_cpus().at(0));
  const WorkloadRun run = run_emulated(2, brief_allreduce, "taskset -c " + cpu);
  EXPECT_EQ(run.text("/cpus"), "[1,1]");
  EXPECT_THAT(run.text("/warnings"), HasSubstr("ask for 4 CPUs for each task"));
}

TEST(EmulatedStart, GpusThatAreHiddenFromEachOtherAreTheJobsFault) {
  const std::string one_each =
      on_cluster(2) + in_rank(0, "CUDA_VISIBLE_DEVICES=0") + in_rank(1, "CUDA_VISIBLE_DEVICES=1");
  EXPECT_THAT(run_emulated(2, brief_allreduce, one_each).text("/warnings"),
              HasSubstr("--gpus-per-node"));
  const WorkloadRun run = run_emulated(2, brief_allreduce, "EMULATED_CGROUPS=1 " + one_each);
  EXPECT_THAT(run.reason, ContainsRegex("invalid device ordinal.*--gpus-per-node"));
  EXPECT_EQ(run.text("/cause"), "setup");
  EXPECT_THAT(run.suspects, IsEmpty());
}

TEST(EmulatedStart, WhatARankLacksHasItsOwnMessageAndNamesIt) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"EMULATED_DRIVER=0", "finds no NVIDIA driver"},
      {"EMULATED_DRIVER=11040", "has an NVIDIA driver for CUDA 11.4, too old"},
      {"EMULATED_FAULT=fail cudaGetDeviceCount", "cannot use its NVIDIA driver"},
      {"CUDA_VISIBLE_DEVICES=", "sees no GPU"},
      {"HPCLAUNCH_NCCL_LIBRARY=/absent/libnccl.so.2", "cannot load NCCL .*/absent/libnccl.so.2"},
      {"HPCLAUNCH_NCCL_LIBRARY=libm.so.6", "loaded a library with no ncclGetVersion"},
      {"EMULATED_NCCL=21806", "has NCCL 2.18.6, which is too old"}};
  for (const auto& [assignment, message] : cases) {
    const WorkloadRun run = run_emulated(2, brief_allreduce, in_rank(1, assignment));
    EXPECT_EQ(run.code, 1) << assignment << ": " << run.err;
    EXPECT_EQ(run.verdict, "failed");
    EXPECT_EQ(run.text("/backend"), "nccl");
    EXPECT_THAT(run.reason, ContainsRegex("^rank 1 on n1 " + message));
    EXPECT_THAT(run.suspects, ElementsAre("1@n1"));
  }
}

TEST(EmulatedStart, TheRealNcclHasEveryFunctionThatIsNeeded) {
  // conda-forge's needs the newer C++ library that lies beside it.
  const std::string folder = std::filesystem::path(REAL_NCCL).parent_path();
  // Rank 0 ends the run, so that the library is loaded and no more.
  const WorkloadRun run = run_emulated(2, brief_allreduce,
                                       in_rank(0, "EMULATED_DRIVER=0") +
                                           in_rank(1, "HPCLAUNCH_NCCL_LIBRARY=" REAL_NCCL) +
                                           in_rank(1, "LD_LIBRARY_PATH=" + folder));
  EXPECT_THAT(run.suspects, ElementsAre("0@n0")) << run.reason;
}

TEST(EmulatedStart, ALaunchThatCannotMeetFailsAtOnce) {
  EXPECT_THAT(run_emulated(2, brief_allreduce + " --ranks 3").reason,
              ContainsRegex("^3 ranks were expected, but rank . on n. is one of 2"));
  const WorkloadRun no_srun = run_locally("", emulated_prefix("SLURM_JOB_ID=7 SLURM_NTASKS=4"),
                                          brief_allreduce, emulated_program("tsan"));
  EXPECT_THAT(no_srun.reason, HasSubstr("is one of 1; start them all with one srun"));
  EXPECT_THAT(run_emulated(2, brief_allreduce + " --shared-dir /proc/absent").reason,
              HasSubstr("cannot write in /proc/absent"));
}

TEST(EmulatedStart, AProgramWithNoMpiSaysSo) {
  const auto run = [](const std::string& arguments) {
    return run_locally("", emulated_prefix(), arguments, emulated_program("tsan"));
  };
  EXPECT_THAT(run("--version").out, testing::EndsWith("\nbackends: nccl\n"));
  EXPECT_THAT(run_alone("--version").out, testing::EndsWith("\nbackends: mpi nccl\n"));
  EXPECT_THAT(run("allreduce --backend mpi").reason, HasSubstr("has no MPI back end"));
}

TEST(EmulatedStart, WhatCannotFitOnTheGpuFailsBeforeAllocating) {
  // It would fit, but for what NCCL takes as it connects.
  EXPECT_THAT(run_emulated(2, "alltoall --sizes 240MiB", "EMULATED_PEER_MIB=320").reason,
              ContainsRegex("^not enough memory: .* the free memory of GPU 0 .*lower --sizes"));
  EXPECT_THAT(run_emulated(1, "embedding --rows 300000").reason,
              ContainsRegex("^not enough memory: .*lower --scale"));
}

}  // namespace
}  // namespace hpclaunch::test
