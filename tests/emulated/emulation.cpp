#include "emulated/emulation.hpp"

#include "base/shell.hpp"

namespace hpclaunch::test {

std::string emulated_program(const std::string& build) {
  return EMULATED_FOLDER "/emulated-" + build;
}

std::string emulated_prefix(const std::string& variables) {
  static const TempDir letters;
  // Open MPI leaks, and a run that fails frees nothing. TSan needs addresses that are not random.
  return "setarch -R env -u HPCLAUNCH_NCCL_LIBRARY ASAN_OPTIONS=detect_leaks=0 "
         "TSAN_OPTIONS=halt_on_error=1:atexit_sleep_ms=0 TMPDIR=" +
         text::shell_quote(letters.path().string()) + " " + variables;
}

std::string in_ranks(const std::string& pattern, const std::string& assignment) {
  const char* script =
      R"(case ${PMIX_RANK:-$SLURM_PROCID} in $0) export "$1" ;; esac; shift; exec env "$@")";
  return text::shell_join({"sh", "-c", script, pattern, assignment}) + " ";
}

std::string in_rank(int rank, const std::string& assignment) {
  return in_ranks(std::to_string(rank), assignment);
}

std::string on_cluster(int count) {
  const char* script = R"(unset NCCL_NET NCCL_IB_DISABLE NCCL_HOSTID SLURM_STEP_NODELIST
    export SLURMD_NODENAME=n$((SLURM_PROCID / $0)); exec env "$@")";
  return text::shell_join({"sh", "-c", script, std::to_string(count)}) + " ";
}

WorkloadRun run_emulated(int ranks, const std::string& arguments, const std::string& prefix,
                         const std::string& build) {
  const std::string launcher =
      text::shell_join({source_dir() + "/tests/gpu/ranks.sh", std::to_string(ranks)});
  return run_locally(launcher, emulated_prefix("CUDA_VISIBLE_DEVICES=0,1,2,3 " + prefix),
                     arguments + " --backend nccl", emulated_program(build));
}

ReferenceModel model_for_every_path() {
  return {.rows = {2, 700, 41, 2},
          .dims = {144, 16, 19, 3},
          .pooling = {30, 3, 1, 40},
          .batch = 15,
          .steps = 2};
}

}  // namespace hpclaunch::test
